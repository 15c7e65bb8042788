"""Attention and its word maps from one fused kernel, which never builds a token-by-token matrix."""

import torch
import torch.nn.functional as F
from torch import Tensor

# One key's share of thousands would be subnormal in fp16.
GAIN = 2.0**12
KERNEL_ALIGNMENT = 8


def attention_with_maps(
    q: Tensor, k: Tensor, v: Tensor, positions: Tensor, mask: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Attention on (batch, head, token, dim), and each query's mean attention to `positions`: (batch, word, query).

    A value channel that is 1 at one key and 0 at the others comes out of attention as that key's probability.
    """
    dim, words = q.shape[-1], len(positions)
    spare = words + -(dim + words) % KERNEL_ALIGNMENT
    markers = v.new_zeros(v.shape[-2], spare)
    markers[positions, torch.arange(words, device=v.device)] = GAIN
    v = torch.cat([v, markers.expand(*v.shape[:2], -1, -1)], dim=-1)
    # Fused kernels want one width for all three, and zeros add nothing to a dot product.
    q, k = F.pad(q, (0, spare)), F.pad(k, (0, spare))
    output, marked = F.scaled_dot_product_attention(q, k, v, mask, scale=dim**-0.5).split([dim, spare], dim=-1)
    return output, marked[..., :words].float().mean(1).mT / GAIN
