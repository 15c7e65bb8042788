"""Linear and convolution layers that keep nothing for the backward pass, and fetch their weights again in it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import comfy.ops
import torch
from comfy.quant_ops import QuantizedTensor
from torch import Tensor, nn
from torch.nn.grad import conv2d_input

from ....conform_core.backward.saved import alias
from ..families.weight_formats import is_gguf, is_linear_map


def can_refetch(layer: nn.Module) -> bool:
    """A Control-LoRA's layers, defined elsewhere, are more than their weight. Autograd follows those."""
    return (type(layer).__module__ == comfy.ops.__name__ or is_gguf(layer)) and is_linear_map(layer)


@contextmanager
def borrowed_weight(layer: Any, like: Tensor) -> Iterator[Tensor]:
    """The layer's weight as its forward pass has it, patches included."""
    if is_gguf(layer) and layer.is_ggml_quantized():
        yield layer.cast_bias_weight(like)[0]
        return
    weight, bias, stream = comfy.ops.cast_bias_weight(layer, like, offloadable=True)
    try:
        yield weight.dequantize() if isinstance(weight, QuantizedTensor) else weight
    finally:
        comfy.ops.uncast_bias_weight(layer, weight, bias, stream)  # or dynamic VRAM leaves it pinned


def transposed(layer: Any, gradient: Tensor, input_shape: torch.Size) -> Tensor:
    """The gradient at a layer's input, from the one at its output."""
    with borrowed_weight(layer, gradient) as weight:
        if type(weight) is not Tensor or weight.dtype != gradient.dtype:
            weight = weight.as_subclass(Tensor).to(gradient.dtype)
        if isinstance(layer, nn.Conv2d):
            return conv2d_input(
                input_shape, weight, gradient, layer.stride, layer.padding, layer.dilation, layer.groups
            )
        result = gradient @ weight
    input_scale = getattr(layer, "pre_quant_scale", None)
    return result if input_scale is None else result * input_scale.to(result)


class Refetched(torch.autograd.Function):
    """Both halves run in inference mode, the only one in which the host may fill its weight buffers."""

    @staticmethod
    def forward(ctx: Any, layer: nn.Module, stock_forward: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        ctx.layer, ctx.input_shape = layer, x.shape
        x = x.detach()
        with torch.inference_mode():
            output = stock_forward(x)
        return alias(output)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, None, Tensor]:
        with torch.inference_mode():
            result = transposed(ctx.layer, gradient, ctx.input_shape)
        return None, None, alias(result)
