"""What a checkpoint file says about its model."""

from pathlib import Path

from safetensors import SafetensorError, safe_open

TEXT_KEYS = "model.diffusion_model.middle_block.1.transformer_blocks.0.attn2.to_k.weight"
SIZE_BY_TEXT_WIDTH = {768: 512, 1024: 768, 1280: 1024, 2048: 1024}


class BadCheckpoint(OSError):
    pass


def native_size(path: Path) -> int | None:
    """The side in pixels that an SD1.x, SD2 or SDXL checkpoint was trained at. Other models give None."""
    if not path.is_file() or path.suffix != ".safetensors":
        raise BadCheckpoint(f"--checkpoint needs the path of a .safetensors file, and {path} is not one.")
    try:
        with safe_open(path, "numpy") as weights:
            names = weights.keys()
            text_width = weights.get_slice(TEXT_KEYS).get_shape()[-1] if TEXT_KEYS in names else 0
    except SafetensorError as error:
        raise BadCheckpoint(f"{path} is not a whole safetensors file ({error}). Download it again.") from None
    if not any(name.startswith(("first_stage_model.", "vae.")) for name in names):
        raise BadCheckpoint(f"{path} has no VAE. Give a file that holds the model, its text encoder and its VAE.")
    return SIZE_BY_TEXT_WIDTH.get(text_width)
