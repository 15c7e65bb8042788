"""The smallest UNet that still has two levels, for tests of what surrounds the model."""

from functools import cache

from harness.random_models import random_unet


@cache
def tiny_unet(context_dim=768):
    depths = {"transformer_depth": [0, 1], "transformer_depth_output": [0, 0, 1, 1]}
    return random_unet("SD15", channel_mult=[1, 1], num_res_blocks=[1, 1], context_dim=context_dim, **depths)
