"""Where a subject is and how many there are: losses, and the distances that steering goes by.

Maps are (batch, subject, height, width).
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from .objectives import FLOOR, distribution
from .scene import Place

# On coordinates from 0 to 1.
GAP = 0.5  # asked between the centres of a subject on the left and one on the right
MIDDLE = 0.05  # how far a centred subject may stray
SPREAD = 0.1  # one instance's standard deviation
APART = 0.6  # asked between two instances; nearer ones merge

SIDES = {"top": (0, 0, 0.5 - GAP / 2), "bottom": (0, 0.5 + GAP / 2, 1)}
SIDES |= {"left": (1, 0, 0.5 - GAP / 2), "right": (1, 0.5 + GAP / 2, 1)}


def coordinates(like: Tensor) -> Tensor:
    """Each cell, down and across: (cell, 2)."""
    sides = [torch.linspace(0, 1, side, device=like.device, dtype=like.dtype) for side in like.shape[-2:]]
    return torch.cartesian_prod(*sides)


def centres(maps: Tensor) -> Tensor:
    """Down and across: (batch, subject, 2)."""
    return distribution(maps) @ coordinates(maps)


def unsettled(maps: Tensor) -> Tensor:
    """How far each subject is from having ground of its own: its fair share of the picture, or less.

    For a map that is even over an area and meets no other, the sum below is 1 over that area. The setting counts as
    one more subject.
    """
    own = distribution(maps)
    ground = F.normalize(own, p=1, dim=1, eps=1e-30)
    density = own.shape[-1] * (own.square() * ground**3).sum(-1)
    return (math.log(maps.shape[1] + 1) - (density + FLOOR).log()).relu().mean(1)


def bounds(place: Sequence[Place]) -> list[tuple[float, float]]:
    """Where a centre may lie, down and across."""
    allowed = [(0.5 - MIDDLE, 0.5 + MIDDLE) if "centre" in place else (0.0, 1.0)] * 2
    for axis, low, high in (SIDES[side] for side in place if side in SIDES):
        allowed[axis] = low, high
    return allowed


def misplacement(maps: Tensor, places: Sequence[Sequence[Place]]) -> Tensor:
    """How far the centres lie from their places. For two subjects on opposite sides, InfSplign's hinge on their gap."""
    low, high = maps.new_tensor([bounds(place) for place in places]).unbind(-1)
    found = centres(maps)
    return ((low - found).relu() + (found - high).relu()).sum((1, 2))


def distance_from(place: Sequence[Place], like: Tensor) -> Tensor:
    """How far each cell lies from where the subject's centre may be: (height, width)."""
    down, across = bounds(place)
    if not {"top", "bottom"} & {*place}:
        down = 0, 1  # one who stands in the middle may fill the picture's height
    cells, (low, high) = coordinates(like), like.new_tensor([down, across]).mT
    return (cells.clamp(low, high) - cells).norm(dim=-1).view(like.shape[-2:])


@torch.no_grad()
def instances(noun: Tensor, count: int, place: Sequence[Place]) -> Tensor:
    """A Gaussian at each of a (batch, height, width) map's strongest separate peaks: (batch, count, cell).

    They keep to the subject's side, and to its mask, outside which the map is 0. With less room they are smaller.
    """
    ground = ((noun > 0) & (distance_from(place, noun) <= GAP / 2)).flatten(1)
    room = (ground.sum(1, keepdim=True).clamp(min=1) / ground.shape[1]).sqrt()
    cells, heights, blobs = coordinates(noun), noun.flatten(1).masked_fill(~ground, -math.inf), []
    for _ in range(count):
        distance = (cells - cells[heights.argmax(1), None]).norm(dim=-1) / room
        blobs.append((-0.5 * (distance / SPREAD) ** 2).softmax(-1))
        # Where no cell is far enough from the peaks so far, the farthest wins.
        heights = torch.where(distance < APART, heights.minimum(distance - 1), heights)
    return torch.stack(blobs, 1)


def miscount(noun: Tensor, count: int, place: Sequence[Place] = ()) -> Tensor:
    """The map's divergence from `count` equal, separate blobs, after CountCluster."""
    target = instances(noun, count, place).mean(1)
    return F.kl_div((distribution(noun) + FLOOR).log(), target, reduction="none").sum(-1)
