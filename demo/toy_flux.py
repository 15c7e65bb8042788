"""A toy flow model with joint attention, on ComfyUI's own Flux class."""

from pathlib import Path

import comfy.model_management
import comfy.model_patcher
import comfy.sd
import comfy.supported_models
import comfy.utils
import torch

from ..nodes.host import demo_model

LAYOUT = {
    "in_channels": 3,
    "out_channels": 3,
    "patch_size": 2,
    "hidden_size": 96,
    "num_heads": 4,
    "axes_dim": [4, 10, 10],
    "theta": 50,
    "mlp_ratio": 3.0,
    "depth": 2,
    "depth_single_blocks": 4,
    "context_in_dim": demo_model.TEXT_WIDTH,
    "vec_in_dim": None,
    "qkv_bias": True,
    "guidance_embed": False,
    "txt_ids_dims": [],
}


def load_toy_flux(path: Path) -> tuple[comfy.model_patcher.ModelPatcher, comfy.sd.CLIP]:
    """The pack takes it for Flux.1, so it gets that family's layers and step sizes."""
    weights = comfy.utils.load_torch_file(str(path))
    statistics = comfy.utils.state_dict_prefix_replace(weights, {"text.": ""}, filter_keys=True)
    config = comfy.supported_models.Flux(LAYOUT)
    config.latent_format = demo_model.Pixels()
    config.set_inference_dtype(torch.float32, None)
    model = config.get_model({}).load_model_weights(weights, "unet.")
    devices = comfy.model_management.get_torch_device(), comfy.model_management.unet_offload_device()
    return comfy.model_patcher.ModelPatcher(model, *devices), demo_model.load_clip(statistics)
