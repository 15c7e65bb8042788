"""diffusers' Attend-and-Excite pipeline around an SD1.5 UNet, with no text encoder."""

from typing import Any

import diffusers

library: Any = diffusers


def attend_and_excite_pipeline(model_channels: int = 320) -> Any:
    """The caller fills `pipeline.unet`, passes embeddings and asks for latents."""
    library.logging.set_verbosity_error()
    widths = [model_channels * factor for factor in (1, 2, 4, 4)]
    unet = library.UNet2DConditionModel(sample_size=64, cross_attention_dim=768, block_out_channels=widths)
    vae = library.AutoencoderKL(  # never run; it only sets the latent's size
        block_out_channels=[32] * 4,
        down_block_types=["DownEncoderBlock2D"] * 4,
        up_block_types=["UpDecoderBlock2D"] * 4,
    )
    scheduler = library.DDIMScheduler(
        beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear", clip_sample=False, steps_offset=1
    )
    pipeline = library.StableDiffusionAttendAndExcitePipeline(
        vae, None, None, unet, scheduler, None, None, requires_safety_checker=False
    )
    pipeline.set_progress_bar_config(disable=True)
    return pipeline
