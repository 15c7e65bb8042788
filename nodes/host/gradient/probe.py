"""Collects attention maps from chosen layers, and ends the pass after the last of them."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from comfy.ldm.modules.attention import attention_pytorch
from torch import Tensor

from ....conform_core.heads import CELLS, Heads, on_grid, working_grid
from ....conform_core.maps import markers, word_maps
from ..families.listener import Backend, Call, Listener, Site, Tap


class LastLayerRead(BaseException):
    """Not an `Exception`, so that no handler in the host or another pack takes it for a failure."""


class Probe(Listener):
    """`positions` index the conditioning's token axis, which is `prompt_tokens` long.

    Given `subjects`, which is `Roles.subjects`, it weighs the heads by their merit, on a grid of at most `cells`.
    Otherwise it takes their plain mean, on the first layer's grid.
    """

    def __init__(
        self,
        taps: Sequence[Tap],
        positions: Sequence[int],
        prompt_tokens: int,
        device: torch.device,
        subjects: Tensor | None = None,
        cells: int = CELLS,
    ) -> None:
        super().__init__(taps)
        self.prompt_tokens, self.last_position = prompt_tokens, max(positions)
        self.subjects, self.cells = subjects, cells
        with torch.inference_mode(False):
            self.positions = torch.tensor(positions, device=device)
        self.grid: tuple[int, ...] = ()
        self.depth: Tensor | None = None  # per picture, how many of the taps count
        self.pictures = slice(None)  # those of the batch that this pass runs
        self.layers: dict[Tap, Tensor] = {}
        self.markers: dict[Any, tuple[Tensor, ...]] = {}

    @contextmanager
    def listening(self) -> Iterator[None]:
        self.layers = {}
        try:
            with super().listening():
                yield
        finally:
            self.layers = {}

    def attention(self, backend: Backend, *args: Any, **options: Any) -> Tensor:
        """The user's attention backend may have no gradient."""
        return super().attention(attention_pytorch, *args, **options)

    def keys(self, site: Site) -> Tensor:
        """Where the words lie among the call's keys."""
        if len(site.text) <= self.last_position:
            raise ValueError(
                f"CONFORM: the groups reach token {self.last_position + 1}, but the model sees only {len(site.text)}. "
                "Put CONFORM Token Groups after the node that shortens the conditioning."
            )
        return self.positions + site.text.start

    def layer(self, tap: Tap, site: Site, call: Call, may_thin: bool = False) -> Tensor:
        """Each head's maps: (batch, head, token, height, width).

        A large picture may be thinned to some of its pixels, but not for a gradient, which would mark those.
        """
        if tap is self.taps[0]:
            self.grid = site.grid if self.subjects is None else working_grid(site.grid, self.cells)
        stride = max(1, min(site.grid) // (2 * min(self.grid))) if may_thin else 1
        q, mask = site.picture_rows(call.q, stride), call.mask
        if mask is not None and mask.shape[2] > 1:
            mask = site.picture_rows(mask, stride).flatten(2, 3)
        if (kind := (site, call.k.shape[2:], call.k.dtype)) not in self.markers:
            with torch.inference_mode(False):
                self.markers[kind] = markers(call.k, self.keys(site))
        maps = word_maps(q.flatten(2, 3), call.k, self.markers[kind], len(self.positions), mask, call.scale)
        maps = maps.unflatten(-1, q.shape[2:4])
        is_coarse = self.subjects is not None and math.prod(q.shape[2:4]) < math.prod(self.grid)
        return maps if is_coarse else on_grid(maps, self.grid)  # a head is judged on its own cells

    def hear(self, tap: Tap, site: Site, call: Call) -> None:
        maps = self.layer(tap, site, call)
        self.layers[tap] = maps.mean(1) if self.subjects is None else maps
        if tap is self.taps[-1]:
            raise LastLayerRead

    def mean(self, batch: int) -> Tensor:
        """The heads' mean: (batch, token, height, width)."""
        layers = list(self.layers.values())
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
        if self.subjects is None:
            return torch.stack(layers).mean(0)
        return Heads(layers, self.subjects, None if self.depth is None else self.depth[self.pictures]).mean()
