"""Which attention heads know where the subjects are. It differs by model, so it is measured on each picture."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .maps import blur
from .roles import summed

CELLS = 256  # the paper's 16 x 16; finer maps are pooled, so that every model is judged at one scale
DEPTH_SHARE = 0.8  # of all heads' merit, which a gradient pass must reach
TINY = 1e-30
SHARPNESS = 4  # a head twice as good counts 16 times


class Layer(NamedTuple):
    """One layer's heads added up, each by its weight. All but `maps` are per picture, and have no gradient."""

    maps: Tensor  # (batch, token, height, width)
    weight: Tensor
    merit: Tensor


def working_grid(grid: Sequence[int], cells: int = CELLS) -> tuple[int, ...]:
    shrink = max(1, math.sqrt(math.prod(grid) / cells))
    return tuple(max(1, round(side / shrink)) for side in grid)


def on_grid(maps: Tensor, grid: tuple[int, ...]) -> Tensor:
    """(batch, head, token, height, width) maps, pooled or enlarged."""
    if maps.shape[-2:] == grid:
        return maps
    return F.interpolate(maps.flatten(1, 2), grid, mode="bilinear", antialias=True).unflatten(1, maps.shape[1:3])


def mean_of_heads(maps: Tensor) -> Layer:
    equal = maps.new_ones(len(maps))
    return Layer(maps.mean(1), equal, equal)


def weigh_heads(maps: Tensor, subjects: Tensor) -> Layer:
    """`maps` are (batch, head, token, height, width), and each row of `subjects` averages one subject's nouns.

    A head has merit if it looks at the nouns at all, and puts them in different places. A lone noun is compared with
    an even spread. The blur keeps heads that only follow the noise from looking good.
    """
    nouns = blur(summed(maps.detach()[:, :, : subjects.shape[1]], subjects)).flatten(-2)
    mass = nouns.mean(-1, keepdim=True).clamp(min=TINY)
    shapes = nouns / mass
    usual = shapes.mean(2, keepdim=True) if len(subjects) > 1 else 1
    attention = mass.mean((2, 3))
    merit = (((shapes - usual).abs().mean((2, 3)) * attention.sqrt()) ** SHARPNESS).nan_to_num(0) + TINY
    weights = merit / attention  # so that a head counts by its merit, however strong its maps
    return Layer((maps * weights[..., None, None, None]).sum(1), weights.sum(1), merit.sum(1))


def needed_depth(layers: Sequence[Layer]) -> Tensor:
    """Per picture, how many of the layers hold most of the merit."""
    reached = torch.stack([layer.merit for layer in layers]).cumsum(0)
    return (reached < DEPTH_SHARE * reached[-1]).sum(0) + 1


def combine(layers: Sequence[Layer], depth: Tensor | None = None) -> Tensor:
    """The weighted mean of the heads, in each picture's first `depth` layers: (batch, token, height, width)."""
    maps, weights = torch.stack([layer.maps for layer in layers]), torch.stack([layer.weight for layer in layers])
    shares = torch.ones_like(weights)
    if depth is not None:
        shares = shares * (torch.arange(len(layers), device=depth.device)[:, None] < depth)
    return (maps * (shares / (shares * weights).sum(0))[..., None, None, None]).sum(0)
