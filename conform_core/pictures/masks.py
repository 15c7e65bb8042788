"""Attention maps as masks: solid, without specks or holes, and each place in one group at most."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..maps import blur
from .heat_maps import enlarge, stretch

# On maps stretched to 0..1: where a mask ends, and what a region must reach somewhere to be more than a speck.
EDGE = 0.45
PEAK = 0.8
# Outlines are traced on a grid this much finer than the maps', so that they are round.
DETAIL = 4


def flood(seeds: Tensor, allowed: Tensor) -> Tensor:
    """The parts of `allowed` that are joined to a seed."""
    reached = seeds & allowed
    while not torch.equal(grown := F.max_pool2d(reached.float(), 3, 1, 1).bool() & allowed, reached):
        reached = grown
    return reached


def without_holes(regions: Tensor) -> Tensor:
    rim = F.pad(torch.zeros_like(regions), (1, 1, 1, 1), value=True)
    return ~flood(rim, ~F.pad(regions, (1, 1, 1, 1)))[..., 1:-1, 1:-1]


def group_masks(maps: Tensor, size: tuple[int, int]) -> Tensor:
    """(batch, group, height, width) maps to masks of `size`, from 0 to 1."""
    heat = stretch(enlarge(stretch(blur(maps)), (DETAIL * maps.shape[-2], DETAIL * maps.shape[-1])))
    leads = F.one_hot(heat.argmax(1), heat.shape[1]).movedim(-1, 1).bool()
    regions = flood(heat > PEAK, leads & (heat > EDGE))
    # A hole that is another group, like a shirt inside a coat, stays open.
    filled = without_holes(regions) & ~regions.any(1, keepdim=True)
    regions |= filled & (filled.cumsum(1) == 1)
    return F.interpolate(blur(regions.float()), size, mode="bilinear").clamp(0, 1)
