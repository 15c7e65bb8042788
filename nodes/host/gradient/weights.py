"""Works out, once for a run, how autograd is to reach each weight.

Weights that lie ready on the device are shown to it as they are. The rest are fetched again on the way back.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import comfy.ops
import torch
from comfy.weight_adapter.bypass import BypassForwardHook
from torch import Tensor, nn

from ....conform_core.backward.remembered import Remembered
from ....conform_core.backward.saved import Saved, address, alias, copy_of
from ....conform_core.backward.tape import NoGradient
from ..swapping import Swap
from .layers import Refetched, can_refetch

ATTENTION_OUTPUTS = ("attn1.to_out.0", "attn2.to_out.0")
# These are given the prompt or the time, and nothing of the latent.
SHARED_LAYERS = ("attn2.to_k", "attn2.to_v", "emb_layers", "time_embed", "label_emb", "adaLN_modulation")


def attention_output(forward: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    if not x.requires_grad:
        raise NoGradient(
            "CONFORM: a ControlNet or another pack's attention patch ran an attention kernel that has no gradient, "
            "such as Sage. Start ComfyUI with --use-pytorch-cross-attention, or bypass that node."
        )
    return forward(x)


def lies_ready(layer: Any, weights: Sequence[Tensor], device: torch.device) -> bool:
    """Whether the layer's own tensors are the ones that it computes with, as opposed to a copy in a lent buffer."""
    attributes = vars(layer)
    if "_v" in attributes or attributes.get("weight_function") or attributes.get("bias_function"):
        return False
    return all(type(weight) in (Tensor, nn.Parameter) and weight.device == device for weight in weights)


def multiplies_plainly(layer: Any, dtype: torch.dtype) -> bool:
    """The host's other layers call kernels of their own, and a cast weight would stay alive until the way back."""
    stock = (
        comfy.ops.disable_weight_init.Conv2d if isinstance(layer, nn.Conv2d) else comfy.ops.disable_weight_init.Linear
    )
    kind = type(layer)
    is_stock = kind.forward is stock.forward and kind.forward_comfy_cast_weights is stock.forward_comfy_cast_weights
    return is_stock and (layer.weight.dtype == dtype or not layer.comfy_cast_weights)


class Weights:
    """`swaps` make `networks` differentiable, for as long as `are_current`."""

    def __init__(self, networks: Sequence[nn.Module], device: torch.device, dtype: torch.dtype) -> None:
        self.swaps: list[Swap] = []
        self.places: list[tuple[dict[str, Any], str]] = []
        self.resident: set[int] = set()
        self.are_lent = False
        self.remembered = Remembered()
        self.sharing: list[Swap] = []  # further swaps, for passes that can spare the memory
        for network in networks:
            for name, layer in network.named_modules():
                self.add(name, layer, device, dtype)
        self.pointers = self.read_pointers()

    def add(self, name: str, layer: Any, device: torch.device, dtype: torch.dtype) -> None:
        own = {key: weight for key, weight in layer._parameters.items() if weight is not None}
        is_ready = lies_ready(layer, list(own.values()), device)
        is_cast = bool(own) and getattr(type(layer), "comfy_cast_weights", None) is not None
        self.are_lent |= not is_ready or (is_cast and layer.comfy_cast_weights)
        forward = stock = layer.forward

        if can_refetch(layer) and not (is_ready and multiplies_plainly(layer, dtype)):
            # A bypass LoRA wraps the layer. Autograd follows the adapter, and only the layer inside is swapped.
            owner, attribute = layer, "forward"
            while isinstance(hook := getattr(getattr(owner, attribute), "__self__", None), BypassForwardHook):
                owner, attribute = hook, "original_forward"
            refetched = partial(Refetched.apply, layer, getattr(owner, attribute))
            if owner is layer:
                forward = refetched
            else:
                self.swaps.append((owner, attribute, refetched))
        elif is_ready:
            for key, weight in own.items():
                self.swaps.append((layer, key, alias(weight) if weight.is_inference() else weight.detach()))
                self.places.append((layer._parameters, key))
                self.resident.add(address(weight))

        if name.endswith(ATTENTION_OUTPUTS):
            forward = partial(attention_output, forward)
        if forward is not stock:
            self.swaps.append((layer, "forward", forward))
        if name.endswith(SHARED_LAYERS):
            self.sharing.append((layer, "forward", partial(self.remembered.run, layer, forward)))

    def read_pointers(self) -> list[int]:
        return [parameters[key].data_ptr() for parameters, key in self.places]

    def are_current(self) -> bool:
        """The host may move or replace weights between passes, for a hook or to make room."""
        return self.read_pointers() == self.pointers

    def save(self, keep: Callable[[Tensor], Saved], tensor: Tensor) -> Saved:
        """A tensor with no gradient may be a norm's weight in a buffer that a later layer overwrites unseen."""
        if self.are_lent and not tensor.requires_grad and address(tensor) not in self.resident:
            return Saved(copy_of(tensor))
        return keep(tensor)
