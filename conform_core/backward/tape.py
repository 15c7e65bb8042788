"""Watches each operation of a pass, and mends those that would break its backward half.

Inference code makes tensors that autograd may not keep, writes to activations in place, and calls fused kernels.
"""

import weakref
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .saved import Saved, address, alias

Function = Callable[..., Any]

IN_PLACE_OPERATORS = {"__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__", "__idiv__"}
# These read no numbers and write none. The second line is what saving and aliasing call.
HARMLESS = {"__get__", "__len__", "size", "dim", "numel", "stride", "is_contiguous", "is_floating_point"}
HARMLESS |= {"is_inference", "new_empty", "set_", "untyped_storage", "requires_grad_"}
RAW_ACCESS = {"data_ptr", "__dlpack__"}
WATCHED = {"detach", "nan_to_num", "nan_to_num_", *RAW_ACCESS}


class NoGradient(RuntimeError):
    """The network, as it is patched, has no gradient that can be trusted."""


@cache
def writes_in_place(name: str) -> bool:
    return name in IN_PLACE_OPERATORS or (name.endswith("_") and not name.endswith("__"))


def tensors_in(values: Any) -> list[Tensor]:
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif type(value) in (list, tuple):
            found += tensors_in(value)
    return found


class Tape(TorchFunctionMode):
    """`twin_of` gives, by name, a function in plain PyTorch for each fused kernel of the module called `kernels`.

    Watching is slow, and `needed` says whether plain autograd would have done as well.
    """

    def __init__(self, kernels: str, twin_of: Callable[[str], Function]) -> None:
        super().__init__()
        self.kernels, self.twin_of, self.needed = kernels, twin_of, False
        self.saved: defaultdict[int, list[weakref.ref[Saved]]] = defaultdict(list)
        self.aliased: set[int] = set()
        self.clamped: list[Tensor] = []  # the sum of each fp16 tensor whose overflow the network hides

    def save(self, tensor: Tensor) -> Saved:
        """Keeps a tensor, and copies it if it is about to change."""
        saved = Saved(tensor)
        self.saved[address(tensor)].append(weakref.ref(saved))
        return saved

    def __torch_function__(
        self, func: Function, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        name, kwargs = func.__name__, kwargs or {}
        if name in HARMLESS:
            return func(*args, **kwargs)
        target = args[0] if args and (writes_in_place(name) or kwargs.get("inplace")) else kwargs.get("out")
        if type(target) is Tensor:
            self.before_writing(target)
        if torch.is_inference_mode_enabled():
            return func(*args, **kwargs)

        tracked = inference = False
        for tensor in tensors_in((*args, *kwargs.values())):
            if tensor.requires_grad:
                tracked = True
            elif tensor.is_inference():
                inference = True
        if inference and (tracked or target is not None):
            args, kwargs = self.ordinary(args), {key: self.ordinary(value) for key, value in kwargs.items()}
        if tracked and getattr(func, "__module__", None) == self.kernels:
            func, self.needed = self.twin_of(name), True
        if tracked and type(kwargs.get("out")) is Tensor:  # which autograd rejects
            self.needed = True
            return kwargs["out"].copy_(func(*args, **{key: value for key, value in kwargs.items() if key != "out"}))
        if name in WATCHED and args and torch.is_grad_enabled():
            return self.watch(func, args, kwargs)
        return func(*args, **kwargs)

    def before_writing(self, target: Tensor) -> None:
        self.needed |= target.is_inference() and not torch.is_inference_mode_enabled()
        for reference in self.saved.pop(address(target), ()):
            if saved := reference():
                self.needed = True
                with torch.inference_mode(False):
                    saved.snapshot()

    def ordinary(self, value: Any) -> Any:
        self.aliased.update(address(t) for t in tensors_in([value]) if type(t) is Tensor and t.is_inference())
        return alias(value)

    def watch(self, func: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name, tensor = func.__name__, args[0]
        tracked = tensor.requires_grad or hasattr(tensor, "conform_detached")
        if name in RAW_ACCESS and tracked:
            raise NoGradient(
                "CONFORM: the model hands its activations to a kernel that has no gradient. "
                "Bypass the node that speeds it up, or use keep_layout mode."
            )
        if name.startswith("nan_to_num") and tensor.dtype == torch.float16:
            self.needed = True  # any later pass may overflow
            self.clamped.append(tensor.detach().sum(dtype=torch.float32))
        result = func(*args, **kwargs)
        if name == "detach" and tracked:
            result.conform_detached = True
        return result

    def forget_pass(self) -> None:
        self.needed |= not self.aliased.isdisjoint(self.saved)
        self.saved.clear()
        self.aliased.clear()
        self.clamped.clear()
