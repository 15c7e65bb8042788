"""Runs a network hollowed out, to see which of its queries and keys each input reaches.

Attention is muted, so no token learns of another. Linear layers are replaced by a fixed stand-in, so a pass costs
almost no arithmetic, fetches almost no weights, and goes the same way whatever their format.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import comfy.samplers
import torch
from torch import Tensor, nn

from ..families.blocks import linear_layers
from ..families.listener import Backend, Listener, call_of
from ..families.transformer_tap import backend_users, forward_of, routed
from ..gradient.plain_running import pass_options, running_plainly
from ..swapping import swapped

CHANNELS = 64  # of each query and key, that are kept


class FarEnough(BaseException):
    """Not an `Exception`, so that no handler in the host or another pack takes it for a failure."""


class Rows(NamedTuple):
    """One attention call's queries and keys, each as (token, channel)."""

    queries: Tensor
    keys: Tensor


# The calls of one pass, by block, in running order.
Seen = dict[nn.Module, list[Rows]]


def stand_in(width: int, x: Tensor) -> Tensor:
    """Bounded, so that nothing overflows in fp16, and different in each channel, so that no norm undoes it."""
    channels = torch.arange(width, device=x.device)
    return x[..., channels % x.shape[-1]].add_(channels % 7).sin_()


class Hollow(Listener):
    def __init__(self, model: Any, blocks: Sequence[nn.Module], model_options: dict[str, Any], sigma: Tensor) -> None:
        super().__init__(())
        self.model, self.network, self.blocks, self.sigma = model, model.diffusion_model, blocks, sigma
        self.options = pass_options(model_options, self)
        self.users = backend_users()
        self.forward = forward_of(self.network)
        # A pass ends when this block has run so often. Some models first send their references through the blocks.
        self.last: tuple[nn.Module, int] | None = None
        self.runs: Counter[nn.Module] = Counter()
        self.calls: Seen = {}
        self.in_block: list[Rows] = []

    @contextmanager
    def hollowed(self) -> Iterator[None]:
        layers = [(layer, "forward", partial(stand_in, layer.out_features)) for layer in linear_layers(self.network)]
        with (
            torch.inference_mode(),
            torch.random.fork_rng(devices=[]),
            running_plainly(self.network, self, []),
            swapped([*layers, *routed(self.users, self)]),
            ExitStack() as hooks,
        ):
            self.forward = forward_of(self.network)
            for block in self.blocks:
                hooks.enter_context(block.register_forward_pre_hook(self.on_entry))
                hooks.enter_context(block.register_forward_hook(self.on_exit))
            yield

    def on_entry(self, block: nn.Module, _args: Any) -> None:
        self.in_block = self.calls[block] = []

    def on_exit(self, block: nn.Module, _args: Any, _output: Any) -> None:
        self.in_block = []
        self.runs[block] += 1
        if (block, self.runs[block]) == self.last:
            raise FarEnough

    def attention(self, backend: Backend, *args: Any, **options: Any) -> Tensor:
        q, k, _values, *rest = args
        call = call_of(q, k, *rest, **options)
        self.in_block.append(Rows(*(rows[0, 0, :, :CHANNELS].clone() for rows in (call.q, call.k))))
        output = torch.zeros_like(call.q)
        return output if options.get("skip_output_reshape") else output.transpose(1, 2).flatten(2)

    def run(self, entry: dict[str, Any], latent: Tensor) -> Seen:
        """From the entry's own tensors, since a model may pad or refine the prompt before its network starts."""
        self.calls, self.runs = {}, Counter()
        with suppress(FarEnough):
            entries = comfy.samplers.encode_model_conds(
                self.model.extra_conds, [entry], latent, latent.device, "positive", latent_image=latent * 0
            )
            comfy.samplers.calc_cond_batch(self.model, [entries], latent, self.sigma, self.options)
        return self.calls
