"""Reads a transformer block's attention, joint or cross, and knows where its words and pixels lie."""

import math
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from comfy.ldm.modules.attention import wrap_attn
from torch import Tensor, nn

from ..gradient.layers import swapped
from .listener import Backend, Listener, Site

# From the network, its keyword arguments and the picture's grid.
Locate = Callable[[Any, dict[str, Any], tuple[int, ...]], Site]


@dataclass(eq=False)
class TokenOrder:
    """Works out the site as a pass enters the network, and keeps it for blocks that run again."""

    network: Any
    patch_size: int
    locate: Locate
    backend: str  # the name under which the model's source file imports the user's attention backend
    site = Site((0, 0), 0, range(0))

    def attach(self, listener: Listener, hooks: ExitStack) -> None:
        def on_network(_network: nn.Module, args: Any, kwargs: dict[str, Any]) -> None:
            grid = tuple(math.ceil(side / self.patch_size) for side in args[0].shape[-2:])
            self.site = self.locate(self.network, kwargs, grid)

        hooks.enter_context(self.network.register_forward_pre_hook(on_network, with_kwargs=True))
        # PixArt and ControlNets call the backend without the options that would send them to the listener.
        module, _, name = self.backend.rpartition(".")
        stock = getattr(sys.modules[module], name)
        hooks.enter_context(swapped([(sys.modules[module], name, wrap_attn(partial(listener.attention, stock)))]))


@dataclass(eq=False)
class TransformerTap:
    """Takes over the first attention call inside `layer`, which is `block` or a part of it."""

    block: nn.Module
    layer: nn.Module
    order: TokenOrder

    def attach(self, listener: Listener, hooks: ExitStack) -> None:
        if self is listener.taps[0]:
            self.order.attach(listener, hooks)

        def claim(backend: Backend, *args: Any, **options: Any) -> Tensor:
            return listener.hear_and_attend(self, self.order.site, backend, *args, **options)

        def on_entry(*_: Any) -> None:
            listener.claim = claim

        def on_exit(*_: Any) -> None:
            listener.claim = None

        hooks.enter_context(self.layer.register_forward_pre_hook(on_entry))
        hooks.enter_context(self.layer.register_forward_hook(on_exit))
