"""Linear and convolution layers that keep nothing for the backward pass, and fetch their weights again in it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import comfy.ops
import torch
from comfy.quant_ops import QuantizedTensor
from torch import Tensor, nn
from torch.nn.grad import conv2d_input

from ....conform_core.backward.saved import alias

# An object, the name of an attribute on it, and what is to stand there instead.
Swap = tuple[object, str, Any]
ABSENT = object()


def is_linear_map(layer: nn.Module) -> bool:
    if isinstance(layer, nn.Conv2d):
        return layer.padding_mode == "zeros"  # seamless-tiling packs pad in circles; autograd handles those
    return hasattr(layer, "in_features") and hasattr(layer, "out_features")


def is_gguf(layer: nn.Module) -> bool:
    """Whether it is one of ComfyUI-GGUF's layers, which may or may not be quantised."""
    return hasattr(type(layer), "is_ggml_quantized") and hasattr(type(layer), "cast_bias_weight")


def can_refetch(layer: nn.Module) -> bool:
    """A Control-LoRA's layers, defined elsewhere, are more than their weight. Autograd follows those."""
    return (type(layer).__module__ == comfy.ops.__name__ or is_gguf(layer)) and is_linear_map(layer)


def why_no_gradient(network: nn.Module) -> str | None:
    """None if the network's weights have a gradient. Otherwise a clause that names their format.

    Another pack's weight format has its own way to a weight, and perhaps only a kernel that runs forward.
    """
    for layer in network.modules():
        source = type(layer).__module__
        if source.partition(".")[0] == "nunchaku":
            return "Nunchaku's weights have no gradient"
        if not source.startswith(("comfy.", "torch.nn.")) and is_linear_map(layer) and not is_gguf(layer):
            return f"another pack's {type(layer).__qualname__} layers have no known gradient"
    return None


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


@contextmanager
def swapped(swaps: Iterable[Swap]) -> Iterator[None]:
    """Shadows attributes of instances and modules, never of classes, for the length of the block."""
    undo = []
    try:
        for owner, name, value in swaps:
            attributes = owner.__dict__
            undo.append((attributes, name, attributes.get(name, ABSENT)))
            attributes[name] = value
        yield
    finally:
        for attributes, name, original in reversed(undo):
            if original is ABSENT:
                attributes.pop(name, None)
            else:
                attributes[name] = original
