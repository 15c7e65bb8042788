"""Collects attention maps from chosen layers, and ends the pass after the last of them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from comfy.ldm.modules.attention import attention_pytorch
from torch import Tensor

from ....conform_core.maps import resize, word_maps
from ..families.listener import Backend, Call, Listener, Site, Tap


class LastLayerRead(BaseException):
    """Not an `Exception`, so that no handler in the host or another pack takes it for a failure."""


def read_maps(site: Site, call: Call, positions: Tensor, prompt_tokens: int) -> Tensor:
    """Each head's maps of the tokens at `positions`: (batch, head, token, height, width)."""
    pixels, text, mask = site.pixels(call.q.shape[2]), slice(site.text.start, site.text.stop), call.mask
    if mask is not None:
        mask = (mask if mask.shape[2] == 1 else mask[:, :, pixels])[..., text]
    maps = word_maps(
        call.q[:, :, pixels], call.k[:, :, text], positions + site.first_word(prompt_tokens), mask, call.scale
    )
    return maps.unflatten(-1, site.grid)


class Probe(Listener):
    """`positions` index the conditioning's token axis, which is `prompt_tokens` long."""

    def __init__(self, taps: Sequence[Tap], positions: Sequence[int], prompt_tokens: int, device: torch.device) -> None:
        super().__init__(taps)
        self.prompt_tokens, self.last_position = prompt_tokens, max(positions)
        with torch.inference_mode(False):
            self.positions = torch.tensor(positions, device=device)
        self.maps: dict[Tap, Tensor] = {}

    @contextmanager
    def listening(self) -> Iterator[None]:
        self.maps = {}
        try:
            with super().listening():
                yield
        finally:
            self.maps = {}

    def attention(self, backend: Backend, *args: Any, **options: Any) -> Tensor:
        """The user's attention backend may have no gradient."""
        return super().attention(attention_pytorch, *args, **options)

    def hear(self, tap: Tap, site: Site, call: Call) -> None:
        if len(site.text) <= self.last_position:
            raise ValueError(
                f"CONFORM: the groups reach token {self.last_position + 1}, but the model sees only {len(site.text)}. "
                "Put CONFORM Token Groups after the node that shortens the conditioning."
            )
        self.maps[tap] = read_maps(site, call, self.positions, self.prompt_tokens).mean(1)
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
