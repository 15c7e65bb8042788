"""How a family shows the rest of the pack the attention calls in which the picture attends to the prompt."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, Protocol

from torch import Tensor

# One of ComfyUI's attention functions: (q, k, v, heads, mask, **options).
Backend = Callable[..., Tensor]


class Site(NamedTuple):
    """Where the picture and the prompt lie in one attention call."""

    grid: tuple[int, ...]
    first_pixel: int  # the query at which the picture starts, row by row; from the end if negative
    text: range  # the keys that hold the conditioning

    def pixels(self, queries: int) -> slice:
        first = self.first_pixel % queries
        return slice(first, first + math.prod(self.grid))

    def picture_rows(self, by_query: Tensor, stride: int = 1) -> Tensor:
        """Of (batch, head, query, any), every `stride`th pixel down and across: (batch, head, height, width, any)."""
        picture = by_query[:, :, self.pixels(by_query.shape[2])].unflatten(2, self.grid)
        return picture if stride == 1 else picture[:, :, stride // 2 :: stride, stride // 2 :: stride]


class Call(NamedTuple):
    """Queries and keys as (batch, head, token, dim), and a mask that broadcasts to their product."""

    q: Tensor
    k: Tensor
    mask: Tensor | None = None
    scale: float | None = None


class Tap(Protocol):
    """Finds one such call in each pass."""

    block: Any  # the recomputable block that makes the call

    def attach(self, listener: "Listener", hooks: ExitStack) -> None: ...


def lengths(q: Tensor, k: Tensor, skip_reshape: bool = False, **_: Any) -> tuple[int, int]:
    return q.shape[1 + skip_reshape], k.shape[1 + skip_reshape]


def by_head(tensor: Tensor, heads: int, dim: int, skip_reshape: bool) -> Tensor:
    """As (batch, head, token, dim). Keys and values that several heads share are repeated."""
    tensor = tensor if skip_reshape else tensor.flatten(2).unflatten(2, (-1, dim)).transpose(1, 2)
    return tensor if tensor.shape[1] == heads else tensor.repeat_interleave(heads // tensor.shape[1], dim=1)


def call_of(q: Tensor, k: Tensor, heads: int, mask: Tensor | None = None, **options: Any) -> Call:
    """From the arguments of a backend."""
    skip_reshape = options.get("skip_reshape", False)
    dim = q.shape[-1] if skip_reshape else q.shape[2:].numel() // heads
    q, k = by_head(q, heads, dim, skip_reshape), by_head(k, heads, dim, skip_reshape)
    if mask is not None and mask.ndim < 4:
        mask = mask.reshape(-1, 1, *mask.shape[-2:])
    return Call(q, k, mask, options.get("scale"))


class Listener:
    """Is told of its taps' calls. Set `attention` as the pass's `optimized_attention_override`."""

    reads = True  # whether it has a use for `hear`

    def __init__(self, taps: Sequence[Tap]) -> None:
        self.taps = taps
        self.claim: Callable[..., Tensor] | None = None  # a tap's claim on the next call; it is given the backend too

    @contextmanager
    def listening(self) -> Iterator[None]:
        try:
            with ExitStack() as hooks:
                for tap in self.taps:
                    tap.attach(self, hooks)
                yield
        finally:
            self.claim = None

    def attention(self, backend: Backend, *args: Any, **options: Any) -> Tensor:
        claim, self.claim = self.claim, None
        return claim(backend, *args, **options) if claim else backend(*args, **options)

    def hear(self, tap: Tap, site: Site, call: Call) -> None:
        """A tap's queries and keys, before attention runs."""

    def attend(self, site: Site, backend: Backend, *args: Any, **options: Any) -> Tensor:
        """Runs a tap's attention. It is not called where another pack has replaced the layer."""
        return backend(*args, **options)

    def hear_and_attend(
        self, tap: Tap, site: Site, backend: Backend, q: Tensor, k: Tensor, v: Tensor, *args: Any, **options: Any
    ) -> Tensor:
        if self.reads:
            self.hear(tap, site, call_of(q, k, *args, **options))
        return self.attend(site, backend, q, k, v, *args, **options)
