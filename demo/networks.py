"""The toys' networks, as settings for ComfyUI's own Flux and UNet classes."""

from typing import Any, NamedTuple

from .world import CHANNELS, GRID

TEXT_WIDTH = 512
TEXT_TOKENS = 24
SHIFT = 3.0


class Toy(NamedTuple):
    layout: dict[str, Any]
    steps: int
    seed: int

    @property
    def is_flow(self) -> bool:
        return "patch_size" in self.layout


def transformer(double_blocks: int, single_blocks: int) -> dict[str, Any]:
    return {
        "in_channels": CHANNELS,
        "out_channels": CHANNELS,
        "patch_size": 1,
        "hidden_size": 80,
        "num_heads": 4,
        "axes_dim": [8, 6, 6],
        "theta": 20,
        "mlp_ratio": 2.0,
        "depth": double_blocks,
        "depth_single_blocks": single_blocks,
        "context_in_dim": TEXT_WIDTH,
        "vec_in_dim": None,
        "qkv_bias": True,
        "guidance_embed": False,
        "txt_ids_dims": [],
    }


UNET = {
    "image_size": GRID,
    "in_channels": CHANNELS,
    "out_channels": CHANNELS,
    "model_channels": 64,
    "channel_mult": [1, 1],
    "num_res_blocks": [1, 1],
    "transformer_depth": [1, 0],
    "transformer_depth_middle": 1,
    "transformer_depth_output": [1, 1, 0, 0],
    "context_dim": TEXT_WIDTH,
    "num_heads": 4,
    "num_head_channels": -1,
    "use_spatial_transformer": True,
    "use_linear_in_transformer": True,
    "legacy": False,
}

# The first is the demo model. The others are for evidence, and are not shipped.
TOYS = {
    "demo": Toy(transformer(2, 5), steps=6000, seed=0),
    "longer": Toy(transformer(3, 3), steps=12000, seed=1),
    "unet": Toy(UNET, steps=6000, seed=3),
}
