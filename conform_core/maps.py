"""Attention maps of chosen tokens, and the features made from them."""

import math
from collections.abc import Sequence
from functools import lru_cache

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

# A faint word's share would be subnormal in fp16.
GAIN = 2.0**12


def markers(k: Tensor, positions: Tensor) -> tuple[Tensor, ...]:
    """Values with a channel for each of `positions`, which marks that key alone. Each has the keys' own width."""
    keys, dim = k.shape[-2:]
    marks = GAIN * (torch.arange(keys, device=k.device)[:, None] == positions).to(k.dtype)
    return F.pad(marks, (0, -len(positions) % dim)).split(dim, dim=-1)


def word_maps(
    q: Tensor, k: Tensor, marks: Sequence[Tensor], words: int, mask: Tensor | None = None, scale: float | None = None
) -> Tensor:
    """Each pixel's attention to the marked keys, in fp32: (batch, head, word, pixel).

    A channel that marks one key comes out of attention as that key's probability. So the fused kernel serves, at the
    model's own head size, and no pixel-by-key matrix is kept.
    """
    shares = [F.scaled_dot_product_attention(q, k, v.expand_as(k), mask, scale=scale) for v in marks]
    return (shares[0] if len(shares) == 1 else torch.cat(shares, -1))[..., :words].mT.float() / GAIN


def cross_attention_maps(q: Tensor, k: Tensor, heads: int, positions: Tensor) -> Tensor:
    """Each pixel's attention to the keys at `positions`, averaged over heads: (batch, token, pixel)."""
    q, k = (rearrange(t, "b n (h d) -> b h n d", h=heads) for t in (q, k))
    return word_maps(q, k, markers(k, positions), len(positions)).mean(1)


def resize(maps: Tensor, grid: tuple[int, ...]) -> Tensor:
    return maps if maps.shape[-2:] == grid else F.interpolate(maps, grid, mode="bilinear")


@lru_cache(maxsize=64)
def blur_matrix(side: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        # A side of one cell has nothing to reflect.
        cells = F.pad(torch.eye(side, dtype=dtype, device=device), (1, 1), "reflect" if side > 1 else "replicate")
        return (cells[:, 1:-1] + (cells[:, :-2] + cells[:, 2:]) / math.e) / (1 + 2 / math.e)


def blur(maps: Tensor) -> Tensor:
    """The authors' 3 x 3 blur of (..., height, width): [1/e, 1, 1/e] each way, edges reflected."""
    down, across = (blur_matrix(side, maps.dtype, maps.device) for side in maps.shape[-2:])
    return down.mT @ (maps @ across)
