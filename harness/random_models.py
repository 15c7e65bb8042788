"""ComfyUI's own model classes with seeded random weights, narrow or at full size."""

import math
import zlib
from collections.abc import Callable
from typing import Any

import comfy.model_management
import comfy.model_patcher
import comfy.supported_models
import numpy as np
import torch
from comfyui_conform.conform_core.scene import plain_scene
from comfyui_conform.nodes.host.text.conditioning import SCENE_KEY
from torch import Tensor

SD1_LAYOUT = {
    "image_size": 32,
    "in_channels": 4,
    "out_channels": 4,
    "legacy": False,
    "use_spatial_transformer": True,
    "channel_mult": [1, 2, 4, 4],
    "num_res_blocks": [2, 2, 2, 2],
    "transformer_depth": [1, 1, 1, 1, 1, 1, 0, 0],
    "transformer_depth_middle": 1,
    "transformer_depth_output": [1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0],
}
SDXL_LAYOUT = SD1_LAYOUT | {
    "num_classes": "sequential",
    "channel_mult": [1, 2, 4],
    "num_res_blocks": [2, 2, 2],
    "transformer_depth_middle": 10,
    "transformer_depth_output": [0, 0, 0, 2, 2, 2, 10, 10, 10],
}
REFINER_LAYOUT = SD1_LAYOUT | {
    "num_classes": "sequential",
    "transformer_depth_middle": 4,
    "transformer_depth_output": [0, 0, 0, 4, 4, 4, 4, 4, 4, 0, 0, 0],
}
UNET_LAYOUTS = {"SD15": SD1_LAYOUT, "SD20": SD1_LAYOUT, "SDXL": SDXL_LAYOUT, "SDXLRefiner": REFINER_LAYOUT}


def seeded(name: str, shape: tuple[int, ...]) -> Tensor:
    """Standard normal numbers that depend on `name` alone, the same on every machine."""
    return torch.from_numpy(np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)).float()


def tiled(name: str, shape: tuple[int, ...]) -> Tensor:
    """A quick stand-in for `seeded` at full size: a prime-length run of it, repeated."""
    run, count = seeded(name, (10007,)).to(comfy.model_management.get_torch_device()), math.prod(shape)
    return run.repeat(-(-count // len(run)))[:count].view(shape)


def fill(network: torch.nn.Module, normal: Callable[[str, tuple[int, ...]], Tensor] = seeded) -> None:
    """Weights that keep activations near unit size."""
    for name, parameter in network.named_parameters():
        values = normal(name, tuple(parameter.shape))
        if parameter.ndim > 1:
            parameter.data.copy_(values / math.sqrt(parameter[0].numel()))
        else:
            parameter.data.copy_(0.1 * values + name.endswith(("weight", "scale")))


def patcher_for(config: Any, normal: Callable[[str, tuple[int, ...]], Tensor] = seeded) -> Any:
    """The model of a ComfyUI config, built in inference mode as the server builds it."""
    devices = comfy.model_management.get_torch_device(), comfy.model_management.unet_offload_device()
    with torch.inference_mode():
        model = config.get_model({}, device=devices[0])
        fill(model.diffusion_model, normal)
    return comfy.model_patcher.ModelPatcher(model, *devices)


def random_unet(
    name: str,
    narrow: bool = True,
    dtype: torch.dtype = torch.float32,
    compute_dtype: torch.dtype | None = None,
    **changes: Any,
) -> Any:
    """`name` is a key of `UNET_LAYOUTS`. With `compute_dtype`, weights are cast at each use."""
    kind = getattr(comfy.supported_models, name)
    layout = UNET_LAYOUTS[name] | kind.unet_config | ({"model_channels": 32} if narrow else {})
    config = kind(layout | changes)
    if narrow and config.unet_config["num_heads"] == -1:
        config.unet_config["num_head_channels"] = 16
    config.set_inference_dtype(dtype, compute_dtype)
    return patcher_for(config, seeded if narrow else tiled)


def random_conditioning(patcher: Any, name: str, groups: list[list[int]] | None = None, tokens: int = 77) -> Any:
    """Seeded text for a UNet; `groups` are lists of key positions."""
    width = patcher.model.model_config.unet_config["context_dim"]
    extras = {"pooled_output": seeded(f"{name} pooled", (1, 1280))}
    return with_groups([[seeded(name, (1, tokens, width)), extras]], groups)


def with_groups(conditioning: Any, groups: list[list[int]] | None) -> Any:
    if groups is None:
        return conditioning
    return [[text, extras | {SCENE_KEY: plain_scene(groups)}] for text, extras in conditioning]
