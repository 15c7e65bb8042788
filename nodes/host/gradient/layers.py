"""Linear and convolution layers that keep nothing for the backward pass, and fetch their weights again in it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import comfy.ops
import torch
from comfy.quant_ops import QuantizedTensor
from comfy.weight_adapter.bypass import BypassForwardHook
from torch import Tensor, nn
from torch.nn.grad import conv2d_input

from .tape import alias

# An object, the name of an attribute on it, and what is to stand there instead.
Swap = tuple[object, str, Any]


def transposed(layer: Any, gradient: Tensor, input_shape: torch.Size) -> Tensor:
    """The gradient at a layer's input, from the one at its output."""
    weight, bias, stream = comfy.ops.cast_bias_weight(layer, gradient, offloadable=True)
    plain = (weight.dequantize() if isinstance(weight, QuantizedTensor) else weight).to(gradient.dtype)
    if isinstance(layer, nn.Conv2d):
        result = conv2d_input(input_shape, plain, gradient, layer.stride, layer.padding, layer.dilation, layer.groups)
    else:
        result = gradient @ plain
    comfy.ops.uncast_bias_weight(layer, weight, bias, stream)
    input_scale = getattr(layer, "pre_quant_scale", None)
    return result if input_scale is None else result * input_scale.to(result)


class Refetched(torch.autograd.Function):
    """Both halves run in inference mode, the only one in which the host may fill its weight buffers."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, layer: nn.Module, stock_forward: Callable[[Tensor], Tensor]) -> Tensor:
        ctx.layer, ctx.input_shape = layer, x.shape
        x = x.detach()
        with torch.inference_mode():
            output = stock_forward(x)
        return alias(output)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        with torch.inference_mode():
            result = transposed(ctx.layer, gradient, ctx.input_shape)
        return alias(result), None, None


def attention_output(forward: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    if not x.requires_grad:
        raise RuntimeError(
            "CONFORM: a ControlNet or another pack's attention patch ran an attention kernel that has no gradient, "
            "such as Sage. Start ComfyUI with --use-pytorch-cross-attention, or bypass that node."
        )
    return forward(x)


def is_linear_map(layer: nn.Module) -> bool:
    if isinstance(layer, nn.Conv2d):
        return layer.padding_mode == "zeros"  # seamless-tiling packs pad in circles; autograd handles those
    return hasattr(layer, "in_features") and hasattr(layer, "out_features")


def refuse_foreign_layers(network: nn.Module) -> None:
    """Another pack's weight format has its own way to a weight, and perhaps no gradient at all."""
    for layer in network.modules():
        kind = type(layer)
        if is_linear_map(layer) and not kind.__module__.startswith(("comfy.", "torch.nn.")):
            name = "GGUF" if "GGML" in kind.__qualname__ else kind.__qualname__
            raise ValueError(
                f"CONFORM cannot take a gradient through {name} layers. "
                "Load a safetensors file (fp8 works) with ComfyUI's own loader."
            )


def refetching(network: nn.Module) -> Iterator[Swap]:
    for name, layer in network.named_modules():
        # A Control-LoRA's layers, defined elsewhere, are more than their weight. Autograd follows those.
        if type(layer).__module__ == comfy.ops.__name__ and is_linear_map(layer):
            owner, attribute = layer, "forward"
            # A bypass LoRA wraps the layer. Autograd follows the adapter, and only the layer inside is swapped.
            while isinstance(hook := getattr(getattr(owner, attribute), "__self__", None), BypassForwardHook):
                owner, attribute = hook, "original_forward"
            forward = partial(refetched, layer, getattr(owner, attribute))
            guarded = name.endswith(("attn1.to_out.0", "attn2.to_out.0"))
            yield owner, attribute, partial(attention_output, forward) if guarded else forward


def refetched(layer: nn.Module, stock_forward: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    return Refetched.apply(x, layer, stock_forward)


@contextmanager
def swapped(swaps: Iterable[Swap]) -> Iterator[None]:
    """Shadows attributes of instances and modules, never of classes, for the length of the block."""
    undo = []
    try:
        for owner, name, function in swaps:
            undo.append((vars(owner), name, vars(owner).get(name)))
            vars(owner)[name] = function
        yield
    finally:
        for attributes, name, original in reversed(undo):
            if original is None:
                del attributes[name]
            else:
                attributes[name] = original
