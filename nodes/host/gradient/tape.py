"""Lets autograd record a model that was built for inference.

ComfyUI makes its tensors in inference mode, writes to activations in place, and lends out weight buffers that
later layers overwrite. Each of these breaks a backward pass, the last two without any error.
"""

import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import comfy.quant_ops
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

IN_PLACE_OPERATORS = {"__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__", "__idiv__"}
# The host's fused kernels have no gradient, but each has a twin in plain PyTorch.
FUSED_KERNELS = "torch._ops.comfy_kitchen"


def alias(value: Any) -> Any:
    """An ordinary tensor on an inference tensor's own memory. Anything else is returned as it is."""
    if type(value) in (list, tuple):
        return type(value)(map(alias, value))
    if type(value) not in (Tensor, torch.nn.Parameter) or not value.is_inference():
        return value
    return value.new_empty(0).set_(value.untyped_storage(), value.storage_offset(), value.shape, value.stride())


def needs_grad(value: Any) -> bool:
    if type(value) in (list, tuple):
        return any(map(needs_grad, value))
    return isinstance(value, Tensor) and value.requires_grad


def written_by(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name = getattr(function, "__name__", "")
    in_place = name in IN_PLACE_OPERATORS or (name.endswith("_") and not name.endswith("__")) or kwargs.get("inplace")
    return args[0] if in_place and args else kwargs.get("out")


class Saved:
    """A tensor as it was when autograd asked to keep it."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor, self.version = tensor, tensor._version

    def snapshot(self) -> None:
        self.tensor = self.tensor.clone()
        self.version = self.tensor._version

    def __call__(self) -> Tensor:
        if self.tensor._version != self.version:
            raise RuntimeError(
                "CONFORM: a model patch overwrote a value that the gradient needs. "
                "Bypass the other model patches one at a time to find it."
            )
        return self.tensor


Fetch = Callable[[], Tensor]


class Tape(TorchFunctionMode):
    """Aliases inference tensors on their way into autograd, and copies saved activations before they change."""

    def __init__(self) -> None:
        super().__init__()
        self.saved: defaultdict[int, weakref.WeakSet[Saved]] = defaultdict(weakref.WeakSet)

    def save(self, tensor: Tensor) -> Saved:
        if not tensor.requires_grad:
            return Saved(tensor.clone())  # small, and maybe a norm's weight in a borrowed buffer
        saved = Saved(tensor.detach())
        self.saved[tensor.untyped_storage().data_ptr()].add(saved)
        return saved

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        target = written_by(func, args, kwargs)
        if type(target) is Tensor:
            with torch.inference_mode(False):
                for saved in self.saved.pop(target.untyped_storage().data_ptr(), ()):
                    saved.snapshot()
        if torch.is_inference_mode_enabled():
            return func(*args, **kwargs)
        if target is not None or needs_grad(args) or needs_grad(tuple(kwargs.values())):
            args, kwargs = alias(args), {name: alias(value) for name, value in kwargs.items()}
            if getattr(func, "__module__", None) == FUSED_KERNELS:
                func = getattr(comfy.quant_ops.ck.backends.eager, func.__name__)
        return func(*args, **kwargs)


@contextmanager
def saving_with(keep: Callable[[Tensor], Fetch]) -> Iterator[None]:
    with torch.autograd.graph.saved_tensors_hooks(keep, lambda fetch: fetch()):
        yield
