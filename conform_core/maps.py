"""Attention maps of chosen tokens, and the features made from them."""

import math

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

# A faint word's share would be subnormal in fp16.
GAIN = 2.0**12


def word_maps(
    q: Tensor, k: Tensor, positions: Tensor, mask: Tensor | None = None, scale: float | None = None
) -> Tensor:
    """Each pixel's attention to the keys at `positions`, in fp32: (batch, head, token, pixel).

    A value channel that is 1 at one key and 0 at the others comes out of attention as that key's probability. So the
    fused kernel serves, at the model's own head size, and no pixel-by-key matrix is kept.
    """
    dim = q.shape[-1]
    markers = GAIN * (torch.arange(k.shape[-2], device=k.device)[:, None] == positions).to(k.dtype)
    values = F.pad(markers, (0, -len(positions) % dim)).expand(*k.shape[:2], -1, -1).split(dim, dim=-1)
    shares = [F.scaled_dot_product_attention(q, k, v, mask, scale=scale) for v in values]
    return (shares[0] if len(shares) == 1 else torch.cat(shares, -1))[..., : len(positions)].mT.float() / GAIN


def cross_attention_maps(q: Tensor, k: Tensor, heads: int, positions: Tensor) -> Tensor:
    """Each pixel's attention to the keys at `positions`, averaged over heads: (batch, token, pixel)."""
    q, k = (rearrange(t, "b n (h d) -> b h n d", h=heads) for t in (q, k))
    return word_maps(q, k, positions).mean(1)


def resize(maps: Tensor, grid: tuple[int, ...]) -> Tensor:
    return maps if maps.shape[-2:] == grid else F.interpolate(maps, grid, mode="bilinear")


def blur(maps: Tensor) -> Tensor:
    """The authors' 3 x 3 blur of (batch, token, height, width): [1/e, 1, 1/e] each way, edges reflected."""
    # A side of one cell has nothing to reflect.
    maps = F.pad(maps, (1, 1, 1, 1), mode="reflect" if min(maps.shape[-2:]) > 1 else "replicate")
    maps = maps[..., 1:-1, :] + (maps[..., :-2, :] + maps[..., 2:, :]) / math.e
    maps = maps[..., 1:-1] + (maps[..., :-2] + maps[..., 2:]) / math.e
    return maps / (1 + 2 / math.e) ** 2


def group_means(maps: Tensor, labels: Tensor, groups: int) -> Tensor:
    """One map per group from one per token: (batch, group, height, width)."""
    membership = (torch.arange(groups, device=labels.device)[:, None] == labels).to(maps.dtype)
    return torch.einsum("gt,bthw->bghw", F.normalize(membership, p=1), maps)
