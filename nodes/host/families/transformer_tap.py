"""Reads a transformer block's attention, joint or cross, and knows where its words and pixels lie."""

import math
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from comfy.ldm.modules.attention import wrap_attn
from einops import rearrange
from torch import Tensor, nn

from ....conform_core.fused_maps import attention_with_maps
from ..gradient.layers import swapped
from ..gradient.probe import Probe


class Layout(NamedTuple):
    first_word: int  # the key at which the conditioning's tokens start
    first_pixel: int  # the query at which the picture starts; from the end if negative


# From the network, its keyword arguments, the picture's token count and the conditioning's.
Locate = Callable[[Any, dict[str, Any], int, int], Layout]


@dataclass(eq=False)
class TokenOrder:
    """Works out the layout as a pass enters the network, and keeps it for blocks that run again."""

    network: Any
    patch_size: int
    locate: Locate
    backend: str  # the name under which the model's source file imports the user's attention backend
    grid: tuple[int, ...] = (0, 0)
    layout = Layout(0, 0)

    def attach(self, probe: Probe, hooks: ExitStack) -> None:
        def on_network(_network: nn.Module, args: Any, kwargs: dict[str, Any]) -> None:
            self.grid = tuple(math.ceil(side / self.patch_size) for side in args[0].shape[-2:])
            probe.check_keys(kwargs["context"].shape[1])
            self.layout = self.locate(self.network, kwargs, math.prod(self.grid), probe.prompt_tokens)

        hooks.enter_context(self.network.register_forward_pre_hook(on_network, with_kwargs=True))
        # PixArt and ControlNets call the backend without the options that would send them to the probe.
        module, _, name = self.backend.rpartition(".")
        hooks.enter_context(swapped([(sys.modules[module], name, wrap_attn(partial(probe.attention, None)))]))


@dataclass(eq=False)
class TransformerTap:
    """Takes over the first attention call inside `layer`, which is `block` or a part of it."""

    block: nn.Module
    layer: nn.Module
    order: TokenOrder

    def attach(self, probe: Probe, hooks: ExitStack) -> None:
        if self is probe.taps[0]:
            self.order.attach(probe, hooks)

        def on_entry(*_: Any) -> None:
            probe.next_attention = partial(self.attention, probe)

        def on_exit(*_: Any) -> None:
            probe.next_attention = None

        hooks.enter_context(self.layer.register_forward_pre_hook(on_entry))
        hooks.enter_context(self.layer.register_forward_hook(on_exit))

    def attention(
        self, probe: Probe, q: Tensor, k: Tensor, v: Tensor, heads: int, mask: Tensor | None = None, **options: Any
    ) -> Tensor:
        if not options.get("skip_reshape"):
            q, k, v = (rearrange(t.flatten(2), "b n (h d) -> b h n d", h=heads) for t in (q, k, v))
        if mask is not None and mask.ndim == 3:
            mask = mask.unsqueeze(1)
        grid, layout = self.order.grid, self.order.layout
        output, maps = attention_with_maps(q, k, v, probe.positions + layout.first_word, mask)
        # Of a latent with several frames or layers, this is the first.
        probe.collect(self, maps[..., layout.first_pixel :][..., : math.prod(grid)].unflatten(-1, grid))
        return rearrange(output, "b h n d -> b n (h d)")
