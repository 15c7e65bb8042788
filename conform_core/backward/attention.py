"""Attention for devices whose fused kernel has no backward half, such as Apple's.

There PyTorch keeps a query-by-key matrix for each call: about 1 GB a block on a large transformer.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

CHUNK = 2**24  # entries of the matrix that exist at once
WORKSPACE = 4 * 4 * CHUNK  # bytes: logits and probabilities in fp32, and the gradient of each


def has_fused_backward(device: torch.device, dtype: torch.dtype) -> bool:
    with torch.inference_mode(False), torch.enable_grad():
        x = torch.zeros(1, 1, 8, 64, device=device, dtype=dtype, requires_grad=True)
        return "ScaledDotProduct" in type(F.scaled_dot_product_attention(x, x, x).grad_fn).__name__


def chunks(q: Tensor, k: Tensor, mask: Tensor | None, scale: float) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """Some rows at a time: which they are, their scaled queries, and their attention probabilities."""
    size = max(1, CHUNK // (q.shape[:-2].numel() * k.shape[-2]))
    for first in range(0, q.shape[-2], size):
        rows = slice(first, first + size)
        queries = q[..., rows, :].float() * scale
        logits = queries @ k.mT
        if mask is not None:
            part = mask if mask.shape[-2] == 1 else mask[..., rows, :]
            logits = logits.masked_fill_(~part, -torch.inf) if part.dtype == torch.bool else logits.add_(part)
        yield rows, queries, logits.softmax(-1).nan_to_num_(0)  # a row with no key attends to nothing


class Chunked(torch.autograd.Function):
    """In fp32 throughout, since fp16 logits overflow on macOS."""

    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, scale: float) -> Tensor:
        ctx.save_for_backward(q, k, v, mask)
        ctx.scale, values = scale, v.float()
        return torch.cat([(p @ values).to(q.dtype) for _, _, p in chunks(q, k.float(), mask, scale)], -2)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        q, k, v, mask = ctx.saved_tensors
        keys, values = k.float(), v.float()
        at_q, at_k, at_v = torch.empty_like(q), torch.zeros_like(keys), torch.zeros_like(values)
        for rows, queries, p in chunks(q, keys, mask, ctx.scale):
            at_output = gradient[..., rows, :].float()
            at_logits = (at_output @ values.mT).mul_(p)
            at_logits.addcmul_(p, at_logits.sum(-1, keepdim=True), value=-1)
            at_q[..., rows, :] = at_logits @ keys * ctx.scale
            at_k += (at_logits.mT @ queries).sum_to_size(k.shape)
            at_v += (p.mT @ at_output).sum_to_size(v.shape)
        return at_q, at_k.to(k.dtype), at_v.to(v.dtype), None, None


def chunked_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Takes the arguments of `scaled_dot_product_attention`, and leaves to it what no picture attends with."""
    if dropout_p or is_causal or (attn_mask is not None and attn_mask.requires_grad):
        options: dict[str, Any] = {"scale": scale, "enable_gqa": enable_gqa}
        return F.scaled_dot_product_attention(query, key, value, attn_mask, dropout_p, is_causal, **options)
    if enable_gqa:
        key, value = (t.repeat_interleave(query.shape[-3] // t.shape[-3], -3) for t in (key, value))
    return Chunked.apply(query, key, value, attn_mask, query.shape[-1] ** -0.5 if scale is None else scale)


class ChunkingAttention(TorchFunctionMode):
    """Reaches every call: the model's, the maps', a ControlNet's and another pack's."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return (chunked_attention if func is F.scaled_dot_product_attention else func)(*args, **(kwargs or {}))
