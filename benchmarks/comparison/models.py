"""The model under test, and how it is sampled."""

import hashlib
import mmap
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open

from demo.scenes import CANVAS

from .records import ComparisonError


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    digest: str
    usual_size: int | None  # None if it is no UNet, whose size and CFG the user must then give

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        if not path.is_file() or path.suffix != ".safetensors":
            raise ComparisonError(f"--checkpoint needs the path of a .safetensors file, and {path} is not one.")
        try:
            with safe_open(path, "numpy") as weights:
                shapes = {name: weights.get_slice(name).get_shape() for name in weights.keys()}  # noqa: SIM118
        except SafetensorError as error:
            raise ComparisonError(f"{path} is not a whole safetensors file ({error}). Download it again.") from None
        if not any(name.startswith(("first_stage_model.", "vae.")) for name in shapes):
            raise ComparisonError(f"{path} has no VAE. Give a file that holds the model, its text encoder and its VAE.")
        text_width = shapes.get("model.diffusion_model.middle_block.1.transformer_blocks.0.attn2.to_k.weight", [0])[-1]
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            digest = hashlib.sha256(content).hexdigest()
        return cls(path.absolute(), digest, {768: 512, 1024: 768, 1280: 1024, 2048: 1024}.get(text_width))


@dataclass(frozen=True)
class Sampling:
    """The defaults are the paper's. With no checkpoint, the demo model draws."""

    checkpoint: Checkpoint | None
    size: int
    cfg: float = 7.5
    steps: int = 50
    sampler: str = "euler"
    scheduler: str = "ddim_uniform"
    batch: int = 1

    @property
    def is_unet(self) -> bool:
        return self.checkpoint is None or self.checkpoint.usual_size is not None

    def describe(self) -> dict[str, str]:
        file = self.checkpoint
        size = self.size if file else CANVAS
        return {
            "Model": f"{file.path.name}, SHA-256 {file.digest[:10]}" if file else "the toy demo model",
            "Sampling": f"{size} x {size}, {self.steps} steps of {self.sampler} on {self.scheduler}, "
            f"CFG {self.cfg:g}, batches of {self.batch}",
        }
