"""Takes a transformer block's attention call, joint or cross, from among the calls that it makes."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from comfy.ldm.modules import attention
from torch import Tensor, nn

from ..swapping import Swap, swapped
from .listener import Backend, Listener, Site, lengths

BACKEND_NAMES = ("optimized_attention", "optimized_attention_masked")


class Spot(NamedTuple):
    """Which of a block's attention calls is meant, and where things lie in it."""

    site: Site
    queries: int
    keys: int
    skip: int = 0  # calls of the same size that come before it

    def fits(self, queries: int, keys: int) -> bool:
        # Once a cache holds the references' keys, their queries are dropped from the end.
        return keys == self.keys and queries in (self.queries, self.site.pixels(self.queries).stop)


Layout = dict[nn.Module, Spot]


def forward_of(network: nn.Module) -> Callable[..., Any]:
    return getattr(network.forward, "__func__", network.forward)


def backend_users() -> list[tuple[Any, str]]:
    """The host's model files that imported the user's attention backend, each with its name for it."""
    files = (module for path, module in list(sys.modules.items()) if path.startswith("comfy.ldm."))
    return [(file, name) for file in files for name in BACKEND_NAMES if file is not attention and name in vars(file)]


def routed(users: list[tuple[Any, str]], listener: Listener) -> Iterator[Swap]:
    """PixArt, ERNIE and ControlNets call the backend without the options that would send them to the listener."""
    ours = {"optimized_attention_override": listener.attention}

    def call(backend: Backend, *args: Any, transformer_options: Any = None, **options: Any) -> Tensor:
        return backend(*args, transformer_options=ours | (transformer_options or {}), **options)

    for module, name in users:
        stock = getattr(module, name)
        yield module, name, partial(call, stock if hasattr(stock, "__wrapped__") else attention.wrap_attn(stock))


@dataclass(eq=False)
class Layouts:
    """One run's layouts. It picks one as a pass enters the network, and keeps it for blocks that run again."""

    network: nn.Module
    forward: Callable[..., Any]  # the network's, as it was measured
    users: list[tuple[Any, str]]
    by_entry: dict[Any, tuple[tuple[int, ...], Layout]] = field(default_factory=dict)  # uuid: latent's sides, layout
    present: Layout = field(default_factory=dict)
    attached_to: ExitStack | None = None

    def attach(self, listener: Listener, hooks: ExitStack) -> None:
        if hooks is not self.attached_to:
            hooks.callback(setattr, self, "attached_to", self.attached_to)
            self.attached_to = hooks
            hooks.enter_context(self.network.register_forward_pre_hook(self.pick, with_kwargs=True))
            hooks.enter_context(swapped(routed(self.users, listener)))

    def pick(self, _network: nn.Module, args: Any, kwargs: dict[str, Any]) -> None:
        """Prompts that share a pass have the same sizes. What was not measured, such as a tile, is not heard."""
        known = [
            self.by_entry[uuid] for uuid in kwargs["transformer_options"].get("uuids", ()) if uuid in self.by_entry
        ]
        fitting = [layout for sides, layout in known if sides == args[0].shape[-2:]]
        self.present = fitting[0] if fitting and forward_of(self.network) is self.forward else {}


@dataclass(eq=False)
class TransformerTap:
    block: nn.Module
    layouts: Layouts | None = None  # before measuring, a tap serves only to reckon memory

    def attach(self, listener: Listener, hooks: ExitStack) -> None:
        layouts = self.layouts
        assert layouts is not None, "the model has not been measured"
        layouts.attach(listener, hooks)

        def claim(spot: Spot, skip: int, backend: Backend, q: Tensor, k: Tensor, *args: Any, **options: Any) -> Tensor:
            fits = spot.fits(*lengths(q, k, **options))
            if fits and not skip:
                return listener.hear_and_attend(self, spot.site, backend, q, k, *args, **options)
            output = backend(q, k, *args, **options)
            listener.claim = partial(claim, spot, skip - fits)
            return output

        def on_entry(*_: Any) -> None:
            spot = layouts.present.get(self.block)
            listener.claim = None if spot is None else partial(claim, spot, spot.skip)

        def on_exit(*_: Any) -> None:
            listener.claim = None

        hooks.enter_context(self.block.register_forward_pre_hook(on_entry))
        hooks.enter_context(self.block.register_forward_hook(on_exit))
