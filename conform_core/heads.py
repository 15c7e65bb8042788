"""Which attention heads know where the subjects are. It differs by model, so it is measured on each picture."""

import math
from collections.abc import Sequence
from itertools import groupby

import torch
import torch.nn.functional as F
from torch import Tensor

from .maps import blur
from .roles import summed

CELLS = 256  # the paper's 16 x 16; finer maps are pooled, so that every model is judged at one scale
DEPTH_SHARE = 0.8  # of all heads' merit, which a gradient pass must reach
TINY = 1e-30
LEAST_SMOOTHNESS, SELF_LIKENESS = 0.01, 0.5  # so that the best of a poor lot still stands out
AMPLE = 0.03  # attention to the nouns past which more says little: the loudest heads are often not the best


def working_grid(grid: Sequence[int], cells: int = CELLS) -> tuple[int, ...]:
    shrink = max(1, math.sqrt(math.prod(grid) / cells))
    return tuple(max(1, round(side / shrink)) for side in grid)


def on_grid(maps: Tensor, grid: tuple[int, ...]) -> Tensor:
    """(batch, head, token, height, width) maps, pooled or enlarged."""
    if maps.shape[-2:] == grid:
        return maps
    return F.interpolate(maps.flatten(1, 2), grid, mode="bilinear", antialias=True).unflatten(1, maps.shape[1:3])


def contrasts(nouns: Tensor) -> Tensor:
    """Where each noun is looked at more than the others. A lone noun is compared with an even spread."""
    shapes = nouns / nouns.mean((-2, -1), keepdim=True).clamp(min=TINY)
    return shapes - (shapes.mean(-3, keepdim=True) if nouns.shape[-3] > 1 else 1)


def smoothness(maps: Tensor) -> Tensor:
    """The correlation of neighbouring cells in (batch, head, noun, height, width) contrasts, which is 0 for noise."""
    down, across = maps[..., 1:, :] * maps[..., :-1, :], maps[..., 1:] * maps[..., :-1]
    neighbours = torch.cat([down.flatten(2), across.flatten(2)], 2).mean(2)
    return (neighbours / maps.square().mean((2, 3, 4))).nan_to_num(0).clamp(min=LEAST_SMOOTHNESS)


def support(maps: Tensor, votes: Tensor) -> Tensor:
    """For each head, the votes of the heads whose contrasts are like its own."""
    directions = F.normalize(maps.flatten(2), dim=2)
    likeness = (directions @ directions.mT).relu()
    likeness.diagonal(dim1=1, dim2=2).fill_(SELF_LIKENESS)
    return (likeness**4 @ votes[..., None])[..., 0]


class Heads:
    """Every head of the layers read, with its merit for each picture.

    `layers` are (batch, head, token, height, width), and coarse ones are enlarged to the first's grid. Each row of
    `subjects` averages one subject's nouns. Only each picture's first `depth` layers count.

    A head has merit if it looks at the nouns, and puts them in different places. A head that only follows the noise
    does that too, but its maps are speckled, and no other head shares them.
    """

    def __init__(self, layers: Sequence[Tensor], subjects: Tensor, depth: Tensor | None = None) -> None:
        levels = [torch.cat(list(level), 1) for _, level in groupby(layers, lambda maps: maps.shape[-2:])]
        grid = levels[0].shape[-2:]
        self.maps = torch.cat([on_grid(maps, grid) for maps in levels], 1)
        self.depths = subjects.new_tensor([depth for depth, maps in enumerate(layers, 1) for _ in range(maps.shape[1])])
        self.counted = 1 if depth is None else self.depths <= depth[:, None]
        found = [summed(maps.detach()[:, :, : subjects.shape[1]], subjects).nan_to_num(0, 0, 0) for maps in levels]
        smooth = torch.cat([smoothness(contrasts(nouns)) for nouns in found], 1)  # enlarged, any map would be smooth
        nouns = torch.cat([on_grid(nouns, grid) for nouns in found], 1)
        self.attention = nouns.mean((2, 3, 4)).clamp(min=TINY)
        votes = self.counted * (self.attention / (self.attention + AMPLE) * smooth) ** 2
        blurred = contrasts(blur(nouns))
        self.merit = blurred.abs().mean((2, 3, 4)) ** 4 * votes * support(blurred, votes)

    def needed_depth(self) -> Tensor:
        """Per picture, how many of the layers hold most of the merit."""
        reached = (self.merit + TINY).cumsum(1)
        return self.depths[(reached < DEPTH_SHARE * reached[:, -1:]).sum(1)].long()

    def mean(self) -> Tensor:
        """By merit: (batch, token, height, width)."""
        # A head counts by its merit, however strong its maps. Where none has any, all count alike.
        weights = self.merit / self.attention + self.counted * TINY
        shares = (weights / weights.sum(1, keepdim=True))[:, None]
        return (shares @ self.maps.flatten(2)).view(-1, *self.maps.shape[2:])
