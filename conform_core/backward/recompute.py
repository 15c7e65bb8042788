"""Trades time for memory: a block keeps only its inputs, and runs again on the way back."""

import itertools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.graph import saved_tensors_hooks

from .saved import Saved, alias


class Recomputing(NamedTuple):
    """What the recomputed blocks of one pass share."""

    save_input: Callable[[Tensor], Saved]
    save_activation: Callable[[Tensor], Saved]
    running: Callable[[], AbstractContextManager[Any]]  # surrounds each second run
    overwrites: bool  # whether a block may write to its inputs
    random: Any  # the device's module, for its generator

    def run(self, block: nn.Module, forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        recomputed = RecomputedBlock(self, block, args, kwargs)
        # A promise is the next number: the activation is passed as `next`'s default, and dropped.
        with saved_tensors_hooks(partial(next, recomputed.promises), recomputed.fetch):
            return forward(*args, **kwargs)


class Input(NamedTuple):
    saved: Saved
    tracked: bool


class RecomputedBlock:
    """Hands autograd promises in place of activations, and runs the block again when the first falls due.

    PyTorch's own checkpointing would keep inputs and activations that inference code then overwrites in place.
    """

    def __init__(self, shared: Recomputing, block: nn.Module, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self.shared, self.block = shared, block
        self.args = [self.freeze(value) for value in args]
        self.kwargs = {name: self.freeze(value) for name, value in kwargs.items()}
        # Patches such as token merging draw random numbers, and must draw the same ones again.
        self.random_state = shared.random.get_rng_state()
        self.promises = itertools.count()
        self.activations: dict[int, Saved] | None = None

    def freeze(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return Input(self.shared.save_input(alias(value)), value.requires_grad)
        return value.copy() if isinstance(value, dict) else value  # the options are rewritten for each block

    def thaw(self, value: Any) -> Any:
        if type(value) is not Input:
            return value
        tensor = value.saved.get().detach().requires_grad_(value.tracked)
        return tensor.clone() if self.shared.overwrites else tensor

    def fetch(self, promise: int) -> Tensor:
        if self.activations is None:
            self.activations = self.run_again()
            if len(self.activations) != next(self.promises):
                raise RuntimeError("CONFORM: a model patch runs differently each time. Bypass it, or lower the size.")
        return self.activations.pop(promise).get()

    def run_again(self) -> dict[int, Saved]:
        activations: list[Saved] = []
        save, random = self.shared.save_activation, self.shared.random
        present = random.get_rng_state()
        random.set_rng_state(self.random_state)
        try:
            with torch.enable_grad():
                args, kwargs = map(self.thaw, self.args), {name: self.thaw(v) for name, v in self.kwargs.items()}
                # This graph is never run backward, and must not hold its activations alive.
                with saved_tensors_hooks(lambda t: activations.append(save(t)), Tensor), self.shared.running():
                    self.block(*args, **kwargs)
        finally:
            random.set_rng_state(present)
        kept = dict(enumerate(activations))
        activations.clear()  # whatever outlives the block, such as a map, holds this list through its hook
        return kept
