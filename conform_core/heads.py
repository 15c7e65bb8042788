"""Which attention heads know where the subjects are. It differs by model, so it is measured on each picture."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from .maps import blur
from .roles import summed

CELLS = 256  # the paper's 16 x 16; finer maps are pooled, so that every model is judged at one scale
DEPTH_SHARE = 0.8  # of all heads' merit, which a gradient pass must reach
TINY = 1e-30
AMPLE = 0.03  # attention to the nouns past which more says little: the loudest heads are often not the best


def working_grid(grid: Sequence[int], cells: int = CELLS) -> tuple[int, ...]:
    shrink = max(1, math.sqrt(math.prod(grid) / cells))
    return tuple(max(1, round(side / shrink)) for side in grid)


def on_grid(maps: Tensor, grid: tuple[int, ...]) -> Tensor:
    """(batch, head, token, height, width) maps, pooled or enlarged."""
    if maps.shape[-2:] == grid:
        return maps
    return F.interpolate(maps.flatten(1, 2), grid, mode="bilinear", antialias=True).unflatten(1, maps.shape[1:3])


class Heads:
    """Every head of the layers read, with its merit for each picture.

    `layers` are (batch, head, token, height, width), and each row of `subjects` averages one subject's nouns. A head
    has merit if it looks at the nouns at all, and puts them in different places. A lone noun is compared with an even
    spread. The blur keeps heads that only follow the noise from looking good.
    """

    def __init__(self, layers: Sequence[Tensor], subjects: Tensor) -> None:
        self.maps = torch.cat(list(layers), 1)
        self.depths = subjects.new_tensor([depth for depth, maps in enumerate(layers, 1) for _ in range(maps.shape[1])])
        nouns = blur(summed(self.maps.detach()[:, :, : subjects.shape[1]], subjects)).flatten(-2)
        mass = nouns.mean(-1, keepdim=True).clamp(min=TINY)
        shapes = nouns / mass
        usual = shapes.mean(2, keepdim=True) if len(subjects) > 1 else 1
        self.attention = mass.mean((2, 3))
        # A lone noun has no rival to be told from, so there only loudness marks the heads that draw it.
        loudness = self.attention / (self.attention + AMPLE) if len(subjects) > 1 else self.attention
        self.merit = ((shapes - usual).abs().mean((2, 3)) ** 4 * loudness**2).nan_to_num(0) + TINY

    def needed_depth(self) -> Tensor:
        """Per picture, how many of the layers hold most of the merit."""
        reached = self.merit.cumsum(1)
        return self.depths[(reached < DEPTH_SHARE * reached[:, -1:]).sum(1)].long()

    def mean(self, depth: Tensor | None = None) -> Tensor:
        """By merit, over each picture's first `depth` layers: (batch, token, height, width)."""
        weights = self.merit / self.attention  # so that a head counts by its merit, however strong its maps
        if depth is not None:
            weights = weights * (self.depths <= depth[:, None])
        shares = (weights / weights.sum(1, keepdim=True))[:, None]
        return (shares @ self.maps.flatten(2)).view(-1, *self.maps.shape[2:])
