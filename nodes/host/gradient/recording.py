"""Records a pass for autograd, keeping either its activations or only each block's inputs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import Any

import comfy.model_management
import torch
from torch import Tensor, nn

from .layers import refetching, swapped
from .probe import LastLayerRead
from .tape import Fetch, Saved, Tape, saving_with


class Recorder:
    """`listening` gives the context in which the maps are read; a recomputed block needs it again."""

    def __init__(self, networks: Sequence[nn.Module], listening: Callable[[], AbstractContextManager[Any]]) -> None:
        self.layers = [swap for network in networks for swap in refetching(network)]
        self.listening = listening

    @contextmanager
    def recording(self, recomputed_blocks: Sequence[nn.Module] = ()) -> Iterator[Tape]:
        tape = Tape()
        blocks = [
            (block, "forward", partial(self.run_block, tape, block, block.forward)) for block in recomputed_blocks
        ]
        # The flag selects the host's differentiable kernels.
        was_training, comfy.model_management.in_training = comfy.model_management.in_training, True
        try:
            with torch.enable_grad(), swapped(self.layers + blocks), self.listening(), saving_with(tape.save), tape:
                yield tape
        finally:
            comfy.model_management.in_training = was_training

    def run_block(self, tape: Tape, block: nn.Module, forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with saving_with(RecomputedBlock(self, tape, block, args, kwargs).promise):
            return forward(*args, **kwargs)


class RecomputedBlock:
    """Hands autograd promises in place of activations, and runs the block again when the first falls due.

    PyTorch's own checkpointing would keep activations that the host then overwrites in place.
    """

    def __init__(
        self, recorder: Recorder, tape: Tape, block: nn.Module, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> None:
        self.recorder, self.block = recorder, block
        self.args = [self.freeze(tape, value) for value in args]
        self.kwargs = {name: self.freeze(tape, value) for name, value in kwargs.items()}
        # Patches such as token merging draw random numbers, and must draw the same ones again.
        device = comfy.model_management.get_torch_device()
        self.random: Any = torch if device.type == "cpu" else torch.get_device_module(device)
        self.random_state = self.random.get_rng_state()
        self.promised = 0
        self.activations: dict[int, Saved] = {}

    @staticmethod
    def freeze(tape: Tape, value: Any) -> Callable[[], Any]:
        if isinstance(value, Tensor):
            saved, tracked = tape.save(value), value.requires_grad
            return lambda: saved().detach().requires_grad_(tracked).clone()
        kept = value.copy() if isinstance(value, dict) else value  # the host rewrites its options for each block
        return lambda: kept

    def promise(self, _activation: Tensor) -> Fetch:
        self.promised += 1
        return partial(self.fetch, self.promised - 1)

    def fetch(self, index: int) -> Tensor:
        if index not in self.activations:
            self.activations = dict(enumerate(self.run_again()))
        return self.activations.pop(index)()

    @contextmanager
    def same_randomness(self) -> Iterator[None]:
        present = self.random.get_rng_state()
        self.random.set_rng_state(self.random_state)
        try:
            yield
        finally:
            self.random.set_rng_state(present)

    def run_again(self) -> list[Saved]:
        activations: list[Saved] = []

        def keep(activation: Tensor) -> Fetch:
            activations.append(tape.save(activation))
            return torch.Tensor  # this graph is never run backward, and must not hold its activations alive

        with self.same_randomness(), self.recorder.recording() as tape, saving_with(keep), suppress(LastLayerRead):
            self.block(*(thaw() for thaw in self.args), **{name: thaw() for name, thaw in self.kwargs.items()})
        if len(activations) != self.promised:
            raise RuntimeError("CONFORM: a model patch runs differently each time. Bypass it, or lower the size.")
        return activations
