"""Attention maps as pictures."""

import torch
import torch.nn.functional as F
from torch import Tensor


def stretch(maps: Tensor) -> Tensor:
    """Each map from 0 at its lowest to 1 at its highest."""
    low, high = maps.amin((-2, -1), keepdim=True), maps.amax((-2, -1), keepdim=True)
    return (maps - low) / (high - low).clamp(min=torch.finfo(maps.dtype).tiny)


def heat_colours(values: Tensor) -> Tensor:
    """0..1 to RGB on a last axis: black, red, yellow, white."""
    return (3 * values[..., None] - torch.arange(3, device=values.device)).clamp(0, 1)


def enlarge(maps: Tensor, size: tuple[int, int]) -> Tensor:
    return F.interpolate(maps, size, mode="bicubic").clamp(0, 1)


def heat_over(picture: Tensor, heat: Tensor) -> Tensor:
    """A (height, width) heat map over a grey copy of a (height, width, RGB) picture."""
    return 0.4 * picture.mean(-1, keepdim=True) + 0.6 * heat_colours(heat)
