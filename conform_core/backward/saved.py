"""The tensors that autograd keeps for the backward pass."""

from typing import Any

import torch
from torch import Tensor


def alias(value: Any) -> Any:
    """An ordinary tensor on an inference tensor's own memory. Anything else is returned as it is."""
    if type(value) in (list, tuple):
        return type(value)(map(alias, value))
    if type(value) not in (Tensor, torch.nn.Parameter) or not value.is_inference():
        return value
    return value.new_empty(0).set_(value)


def address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def copy_of(tensor: Tensor) -> Tensor:
    """A copy that stays broadcast and keeps its rows' padding, as CUDA's attention needs of a saved mask."""
    if tensor.is_contiguous():
        return tensor.clone()
    strides = tensor.stride()
    core = tensor[tuple(slice(None if stride else 1) for stride in strides)]
    if strides[-1] != 1:
        return core.clone().expand_as(tensor)
    return core.new_empty_strided(core.shape, strides).copy_(core).expand_as(tensor)


class Saved:
    """A tensor as it was when autograd asked to keep it. Under saved-tensor hooks, autograd no longer checks that."""

    __slots__ = ("__weakref__", "tensor", "version")

    def __init__(self, tensor: Tensor) -> None:
        self.tensor, self.version = tensor.detach(), tensor._version

    def snapshot(self) -> None:
        self.tensor = self.tensor.clone()
        self.version = self.tensor._version

    def get(self) -> Tensor:
        if self.tensor._version != self.version:
            raise RuntimeError(
                "CONFORM: a model patch overwrote a value that the gradient needs. "
                "Bypass the other model patches one at a time to find it."
            )
        return self.tensor
