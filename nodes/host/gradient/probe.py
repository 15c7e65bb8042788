"""Collects attention maps from chosen layers, and ends the pass after the last of them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol

import torch
from comfy.ldm.modules.attention import attention_pytorch
from torch import Tensor

from ....conform_core.maps import resize


class LastLayerRead(BaseException):
    """Not an `Exception`, so that no handler in the host or another pack takes it for a failure."""


class Tap(Protocol):
    """Reads one attention layer, and gives its maps to `probe.collect`."""

    block: Any  # the recomputable block that holds the layer

    def attach(self, probe: "Probe", hooks: ExitStack) -> None: ...


class Probe:
    """`positions` index the conditioning's token axis, which is `prompt_tokens` long."""

    def __init__(self, taps: Sequence[Tap], positions: Sequence[int], prompt_tokens: int, device: torch.device) -> None:
        self.taps, self.prompt_tokens = taps, prompt_tokens
        self.last_position = max(positions)
        with torch.inference_mode(False):
            self.positions = torch.tensor(positions, device=device)
        self.maps: dict[Tap, Tensor] = {}
        self.next_attention: Callable[..., Tensor] | None = None  # a tap's claim on the next call

    @contextmanager
    def listening(self) -> Iterator[None]:
        self.maps = {}
        try:
            with ExitStack() as hooks:
                for tap in self.taps:
                    tap.attach(self, hooks)
                yield
        finally:
            self.maps, self.next_attention = {}, None

    def attention(self, _backend: object, *args: Any, **kwargs: Any) -> Tensor:
        """Stands in for the user's attention backend, which may have no gradient."""
        function, self.next_attention = self.next_attention or attention_pytorch, None
        return function(*args, **kwargs)

    def check_keys(self, count: int) -> None:
        if count <= self.last_position:
            raise ValueError(
                f"CONFORM: the groups reach token {self.last_position + 1}, but the model sees only {count}. "
                "Put CONFORM Token Groups after the node that shortens the conditioning."
            )

    def collect(self, tap: Tap, maps: Tensor) -> None:
        self.maps[tap] = maps
        if tap is self.taps[-1]:
            raise LastLayerRead

    def mean(self, batch: int) -> Tensor:
        """The layers' mean, on the first one's grid: (batch, token, height, width)."""
        layers = list(self.maps.values())
        if len(layers) < len(self.taps):
            raise RuntimeError(
                f"CONFORM: only {len(layers)} of the {len(self.taps)} attention layers that it reads have run. "
                "Bypass the cache or block-skipping node on this model."
            )
        if any(len(maps) != batch for maps in layers):
            raise RuntimeError(
                "CONFORM: a model patch runs several prompts through one attention layer, as Attention Couple does. "
                "Bypass it, or give each region its own prompt with Conditioning (Set Mask)."
            )
        return torch.stack([resize(maps, layers[0].shape[-2:]) for maps in layers]).mean(0)
