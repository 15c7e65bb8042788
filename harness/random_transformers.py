"""ComfyUI's transformer classes with seeded random weights, tiny or at the released models' width."""

import math
from dataclasses import dataclass
from typing import Any

import comfy.model_management
import comfy.supported_models
import torch
from comfy.ldm.chroma_radiance.model import ChromaRadianceParams
from torch import Tensor

from .random_models import patcher_for, seeded, with_groups


@dataclass(frozen=True)
class Design:
    config: str  # the name of ComfyUI's config class
    full: dict[str, Any]
    tiny: dict[str, Any]  # what differs from `full`
    text_width: int
    text_tokens: int  # of a short prompt, as the text encoder pads it
    patch: int = 2  # latent cells along one token's side
    depth_keys: tuple[str, ...] = ("depth", "depth_single_blocks")
    small_grid: tuple[int, int] = (3, 5)


def sd3(depth: int, **changes: Any) -> dict[str, Any]:
    """`depth` is the number of heads, and sets the width."""
    embedder = {"target": "torch.nn.Linear", "params": {"in_features": 4096, "out_features": 64 * depth}}
    sizes = {"depth": depth, "num_blocks": depth, "context_embedder_config": embedder, "pos_embed_max_size": 192}
    return {"input_size": None, "adm_in_channels": 2048} | sizes | changes


FLUX = {
    "in_channels": 16,
    "out_channels": 16,
    "patch_size": 2,
    "hidden_size": 3072,
    "num_heads": 24,
    "axes_dim": [16, 56, 56],
    "theta": 10000,
    "mlp_ratio": 4.0,
    "depth": 19,
    "depth_single_blocks": 38,
    "context_in_dim": 4096,
    "vec_in_dim": 768,
    "qkv_bias": True,
    "txt_ids_dims": [],
}
TINY_FLUX = {"hidden_size": 64, "num_heads": 2, "axes_dim": [8, 12, 12], "depth": 2, "depth_single_blocks": 6}
FLUX2 = FLUX | {
    "in_channels": 128,
    "out_channels": 128,
    "patch_size": 1,
    "hidden_size": 6144,
    "num_heads": 48,
    "axes_dim": [32] * 4,
    "theta": 2000,
    "mlp_ratio": 3.0,
    "depth": 8,
    "depth_single_blocks": 48,
    "context_in_dim": 15360,
    "vec_in_dim": None,
    "qkv_bias": False,
    "ops_bias": False,
    "txt_ids_dims": [3],
    "guidance_embed": True,
    "global_modulation": True,
    "mlp_silu_act": True,
    "default_ref_method": "index",
    "ref_index_scale": 10.0,
}
TINY_FLUX2 = TINY_FLUX | {"axes_dim": [8] * 4}
KLEIN = FLUX2 | {"hidden_size": 3072, "num_heads": 24, "depth": 5, "depth_single_blocks": 20}
KLEIN |= {"context_in_dim": 7680, "guidance_embed": False}
CHROMA = FLUX | {"in_channels": 64, "out_channels": 64, "in_dim": 64, "out_dim": 3072, "hidden_dim": 5120}
CHROMA |= {"n_layers": 5, "vec_in_dim": None}
TINY_CHROMA = TINY_FLUX | {"out_dim": 64, "hidden_dim": 32, "n_layers": 1}
RADIANCE = CHROMA | {
    "in_channels": 3,
    "out_channels": 3,
    "patch_size": 16,
    "nerf_hidden_size": 64,
    "nerf_mlp_ratio": 4,
    "nerf_depth": 4,
    "nerf_max_freqs": 8,
    "nerf_tile_size": 512,
    "nerf_final_head_type": "conv",
    "nerf_embedder_dtype": torch.float32,
    "use_x0": True,
}
TINY_RADIANCE = TINY_CHROMA | {"nerf_hidden_size": 4, "nerf_depth": 1, "nerf_max_freqs": 2}
TINY_QWEN = {"num_layers": 8, "num_attention_heads": 2, "attention_head_dim": 32, "axes_dims_rope": (8, 12, 12)}
LUMINA = {"in_channels": 16, "dim": 2304, "n_layers": 26, "n_heads": 24, "n_kv_heads": 8, "axes_dims": [32] * 3}
LUMINA |= {"cap_feat_dim": 2304, "qk_norm": True}
TINY_LUMINA = {"dim": 64, "n_layers": 6, "n_heads": 2, "n_kv_heads": 1, "axes_dims": [8, 12, 12], "multiple_of": 16}
Z_IMAGE = LUMINA | {
    "dim": 3840,
    "n_layers": 30,
    "n_heads": 30,
    "n_kv_heads": 30,
    "cap_feat_dim": 2560,
    "axes_dims": [32, 48, 48],
    "rope_theta": 256.0,
    "ffn_dim_multiplier": 8 / 3,
    "z_image_modulation": True,
    "time_scale": 1000.0,
    "pad_tokens_multiple": 32,
}
# Z-Image's timestep embedding fits no width under 256.
TINY_Z_IMAGE = {"dim": 256, "n_layers": 6, "n_heads": 2, "n_kv_heads": 2, "ffn_dim_multiplier": 1.0}
ANIMA = {
    "max_img_h": 240,
    "max_img_w": 240,
    "max_frames": 128,
    "in_channels": 16,
    "out_channels": 16,
    "patch_spatial": 2,
    "patch_temporal": 1,
    "model_channels": 2048,
    "num_blocks": 28,
    "num_heads": 16,
    "pos_emb_cls": "rope3d",
    "use_adaln_lora": True,
    "rope_h_extrapolation_ratio": 4.0,
    "rope_w_extrapolation_ratio": 4.0,
    "rope_enable_fps_modulation": False,
}
PIXART = {"hidden_size": 1152, "num_heads": 16, "depth": 28, "micro_condition": False, "pe_interpolation": 2}
KREA = {"layers": 28, "txtdim": 32, "txtheads": 2, "txtkvheads": 2}  # its text adapter is narrow at either size
TINY_KREA = {"features": 64, "heads": 2, "kvheads": 1, "layers": 8}
TINY_SD3 = sd3(2, num_blocks=6)

DESIGNS = {
    "sd3": Design("SD3", sd3(24), TINY_SD3, 4096, 154, depth_keys=("num_blocks",)),
    "sd3.5-medium": Design(
        "SD3",
        sd3(24, qk_norm="rms", x_block_self_attn_layers=range(13)),
        TINY_SD3 | {"x_block_self_attn_layers": range(3)},
        4096,
        154,
        depth_keys=("num_blocks",),
    ),
    "sd3.5-large": Design("SD3", sd3(38, qk_norm="rms"), TINY_SD3, 4096, 154, depth_keys=("num_blocks",)),
    "flux": Design("Flux", FLUX, TINY_FLUX, 4096, 256),
    "schnell": Design("FluxSchnell", FLUX, TINY_FLUX, 4096, 256),
    "flux2": Design("Flux2", FLUX2, TINY_FLUX2, 15360, 40, patch=1),
    "klein": Design("Flux2", KLEIN, TINY_FLUX2, 7680, 512, patch=1),
    "chroma": Design("Chroma", CHROMA, TINY_CHROMA, 4096, 16),
    "radiance": Design("ChromaRadiance", RADIANCE, TINY_RADIANCE, 4096, 16, patch=16),
    "qwen-image": Design("QwenImage", {"num_layers": 60}, TINY_QWEN, 3584, 20, depth_keys=("num_layers",)),
    "lumina2": Design("Lumina2", LUMINA, TINY_LUMINA, 2304, 40, depth_keys=("n_layers",)),
    "z-image": Design("ZImage", Z_IMAGE, TINY_Z_IMAGE, 2560, 24, depth_keys=("n_layers",)),
    "krea2": Design("Krea2", KREA, TINY_KREA, 12 * 32, 20, depth_keys=("layers",)),
    "anima": Design(
        "Anima", ANIMA, {"model_channels": 64, "num_blocks": 6, "num_heads": 2}, 1024, 512, depth_keys=("num_blocks",)
    ),
    "pixart": Design(
        "PixArtSigma",
        PIXART,
        {"hidden_size": 48, "num_heads": 2, "depth": 6},
        4096,
        16,
        depth_keys=("depth",),
        small_grid=(3, 31),  # its position embedding divides by zero on a smaller latent
    ),
}


def transformer_config(name: str, tiny: bool = True, **changes: Any) -> Any:
    design = DESIGNS[name]
    kind = getattr(comfy.supported_models, design.config)
    layout = kind.unet_config | design.full | (design.tiny if tiny else {}) | changes
    if name == "radiance" and "use_sequential_txt_ids" in ChromaRadianceParams.__annotations__:
        layout["use_sequential_txt_ids"] = False  # required by newer hosts, unknown to older ones
    return kind(layout)


def quick_when_large(name: str, shape: tuple[int, ...]) -> Tensor:
    """A large matrix is overlapping windows on one run of numbers, which takes no time or memory to draw."""
    if math.prod(shape) < 500_000:
        return seeded(name, shape)
    columns = math.prod(shape[1:])
    run = seeded(name, (shape[0] + columns - 1,)).to(comfy.model_management.get_torch_device(), torch.bfloat16)
    return run.unfold(0, columns, 1).unflatten(1, shape[1:])


def random_transformer(
    name: str,
    tiny: bool = True,
    dtype: torch.dtype = torch.float32,
    compute_dtype: torch.dtype | None = None,
    **changes: Any,
) -> Any:
    """`name` is a key of `DESIGNS`. With `compute_dtype`, weights are cast at each use."""
    config = transformer_config(name, tiny, **changes)
    config.set_inference_dtype(dtype, compute_dtype)
    return patcher_for(config, quick_when_large)


def random_prompt(name: str, groups: list[list[int]] | None = None, tokens: int = 12, seed: str = "prompt") -> Any:
    """Seeded text for a transformer; `groups` are lists of positions in it."""
    text = seeded(seed, (1, tokens, DESIGNS[name].text_width))
    extras = {"pooled_output": seeded(f"{seed} pooled", (1, 2048))} if DESIGNS[name].text_width == 4096 else {}
    return with_groups([[text, extras]], groups)


def random_latent(name: str, grid: tuple[int, int] | None = None, batch: int = 1, seed: str = "noise") -> Tensor:
    """Noise that the model cuts into `grid` tokens, by default few and not square."""
    design = DESIGNS[name]
    latent_format = getattr(comfy.supported_models, design.config).latent_format
    frames = (1,) * (latent_format.latent_dimensions - 2)
    sides = (side * design.patch for side in grid or design.small_grid)
    return seeded(seed, (batch, latent_format.latent_channels, *frames, *sides))
