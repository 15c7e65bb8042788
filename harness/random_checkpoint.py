"""A full-size SD1.5 checkpoint file with random weights, for Load Checkpoint."""

from pathlib import Path

import comfy.sd
import torch
from comfy.ldm.models.autoencoder import AutoencoderKL
from safetensors.torch import save_file

from .random_models import fill, random_unet, tiled

VAE_LAYOUT = {
    "double_z": True,
    "z_channels": 4,
    "resolution": 256,
    "in_channels": 3,
    "out_ch": 3,
    "ch": 128,
    "ch_mult": [1, 2, 4, 4],
    "num_res_blocks": 2,
    "attn_resolutions": [],
}


@torch.inference_mode()
def write_sd15_checkpoint(path: Path) -> None:
    model = random_unet("SD15", narrow=False, dtype=torch.float16).model
    clip = comfy.sd.CLIP(model.model_config.clip_target())
    vae = AutoencoderKL(ddconfig=VAE_LAYOUT, embed_dim=4)
    fill(clip.cond_stage_model, tiled)
    fill(vae, tiled)
    weights = model.model_config.process_unet_state_dict_for_saving(model.diffusion_model.state_dict())
    weights |= model.model_config.process_clip_state_dict_for_saving(clip.get_sd())
    weights |= model.model_config.process_vae_state_dict_for_saving(vae.state_dict())
    save_file({name: weight.half() for name, weight in weights.items()}, path)
