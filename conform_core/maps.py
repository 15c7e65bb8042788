"""Attention maps of chosen tokens, and the features made from them."""

import math

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor


def cross_attention_maps(q: Tensor, k: Tensor, heads: int, positions: Tensor) -> Tensor:
    """Each pixel's attention to the keys at `positions`, in fp32, averaged over heads: (batch, token, pixel)."""
    q, k = (rearrange(t.float(), "b n (h d) -> b h n d", h=heads) for t in (q, k))
    probabilities = (q @ (k.mT * q.shape[-1] ** -0.5)).softmax(-1)
    return probabilities.index_select(-1, positions).mean(1).mT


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
