"""Computes once what the passes at one noise level share: the prompt's keys and values, and the time's embeddings."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


class Remembered:
    """Gives a layer's last output again for an equal input. A patch may change the prompt in every pass."""

    def __init__(self) -> None:
        self.calls: dict[nn.Module, tuple[Tensor, Tensor, int]] = {}
        # Many layers share one input, and comparing waits for the device. The entry keeps both ids taken.
        self.compared: dict[tuple[int, int], tuple[bool, Tensor, Tensor]] = {}

    def equal(self, new: Tensor, old: Tensor) -> bool:
        if (key := (id(new), id(old))) not in self.compared:
            self.compared[key] = new is old or (new.dtype == old.dtype and torch.equal(new, old)), new, old
        return self.compared[key][0]

    def run(self, layer: nn.Module, forward: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        if x.requires_grad:
            return forward(x)
        if layer in self.calls:
            old, output, version = self.calls[layer]
            if output._version == version and self.equal(x, old):
                return output
        output = forward(x)
        if not output.is_inference():
            self.calls[layer] = x, output, output._version
        return output
