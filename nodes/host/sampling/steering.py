"""Reads and steers attention inside the sampler's ordinary passes."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from comfy.ldm.modules import attention
from comfy.patcher_extension import WrappersMP
from torch import Tensor

from ....conform_core.maps import resize
from ....conform_core.steering import KERNEL_ALIGNMENT, Bias, Widening
from ..families.listener import Backend, Call, Listener, Site, Tap, by_head, call_of, lengths
from .guided_prompt import GuidedPrompt


def general_backend() -> Backend:
    """Sage and its kin take few head sizes and no bias. The host's slicing backends serve where memory is short."""
    chosen = attention.optimized_attention
    return (
        chosen if chosen in (attention.attention_sub_quad, attention.attention_split) else attention.attention_pytorch
    )


@dataclass(eq=False)
class Chunk:
    """The rows of a pass's batch that one prompt has."""

    prompt: GuidedPrompt
    rows: slice
    copies: int  # of its tokens: the host repeats a shorter prompt to batch it with a longer one
    layers: list[Tensor] | None  # what has been read, if this pass is read
    bias: Bias | None  # if this pass is steered


class SteeredPass(Listener):
    def __init__(self, taps: Sequence[Tap], chunks: list[Chunk], batch: int, override: Backend | None) -> None:
        super().__init__(taps)
        self.chunks, self.batch, self.override = chunks, batch, override
        self.steered = {chunk: chunk.bias for chunk in chunks if chunk.bias}
        # Most layers share these.
        self.widenings: dict[Hashable, Widening] = {}
        self.products: dict[tuple[Site, tuple[int, int]], Tensor] = {}
        self.has_steered = False
        self.reads = any(chunk.layers is not None for chunk in chunks)

    def in_front_of_override(self, backend: Backend, *args: Any, **options: Any) -> Tensor:
        """The options hold one override only, so another pack's is called from ours."""
        return self.attention(partial(self.override, backend) if self.override else backend, *args, **options)

    def hear(self, tap: Tap, site: Site, call: Call) -> None:
        for chunk in self.chunks:
            if chunk.layers is not None and len(call.q) == self.batch:
                mask = call.mask if call.mask is None or len(call.mask) == 1 else call.mask[chunk.rows]
                heard = Call(call.q[chunk.rows], call.k[chunk.rows], mask, call.scale)
                chunk.layers.append(chunk.prompt.probe.layer(tap, site, heard, may_thin=True))

    def attend(
        self,
        site: Site,
        backend: Backend,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        heads: int,
        mask: Tensor | None = None,
        **options: Any,
    ) -> Tensor:
        if not self.steered or len(q) != self.batch:
            return backend(q, k, v, heads, mask, **options)
        self.has_steered, sizes = True, lengths(q, k, **options)
        if mask is None and sizes[1] == len(site.text):  # against the prompt's keys alone, the whole bias is small
            if (site, sizes) not in self.products:
                by_query, by_key = self.factors(site, *sizes, q)
                self.products[site, sizes] = by_query @ by_key.mT
            return general_backend()(q, k, v, heads, self.products[site, sizes], **options)
        call = call_of(q, k, heads, mask, **options)
        dim = call.q.shape[-1]
        if (kind := (site, sizes, heads, dim, call.scale)) not in self.widenings:
            self.widenings[kind] = Widening(*self.factors(site, *sizes, q), heads, dim, call.scale or dim**-0.5)
        widened = self.widenings[kind](call.q, call.k, by_head(v, heads, dim, options.get("skip_reshape", False)))
        plain = {"attn_precision": options.get("attn_precision"), "skip_reshape": True, "skip_output_reshape": True}
        output = general_backend()(*widened, heads, mask, **plain)[..., :dim]
        return output if options.get("skip_output_reshape") else output.transpose(1, 2).flatten(2)

    def factors(self, site: Site, queries: int, keys: int, like: Tensor) -> tuple[Tensor, Tensor]:
        """The bias's two factors for the whole batch."""
        channels = max(bias.words.shape[1] for bias in self.steered.values())
        channels += -channels % KERNEL_ALIGNMENT
        by_query, by_key = (like.new_zeros(self.batch, 1, length, channels) for length in (queries, keys))
        for chunk, (pixels, words) in self.steered.items():
            used, positions = words.shape[1], chunk.prompt.probe.keys(site)[: len(words)]
            by_query[chunk.rows, 0, site.pixels(queries), :used] = resize(pixels, site.grid).flatten(2).mT
            for start in range(0, len(site.text), len(site.text) // chunk.copies):
                by_key[chunk.rows, 0, positions + start, :used] = words.to(by_key)
        return by_query, by_key


@dataclass
class Steerer:
    """The `APPLY_MODEL` wrapper of one call of the guider."""

    prompts: Sequence[GuidedPrompt]
    step: int
    reads: bool
    biases: dict[GuidedPrompt, Bias]
    heard: dict[GuidedPrompt, list[Tensor]] = field(default_factory=dict)
    predictions: dict[GuidedPrompt, Tensor] = field(default_factory=dict)  # of the passes that were steered

    def added_to(self, model_options: dict[str, Any]) -> dict[str, Any]:
        inner = model_options.get("transformer_options", {})
        wrappers = inner.get("wrappers", {})
        # A compiled network does not run hooks that were added after it was compiled.
        others = {
            key: found for key, found in wrappers.get(WrappersMP.APPLY_MODEL, {}).items() if key != "torch.compile"
        }
        wrappers = wrappers | {WrappersMP.APPLY_MODEL: others | {"conform": [self]}}
        return model_options | {"transformer_options": inner | {"wrappers": wrappers}}

    def chunks(self, x: Tensor, context: Tensor | None, uuids: list[Any]) -> list[Chunk]:
        found = []
        for prompt in self.prompts:
            batch = prompt.shape[0]
            # A pack that tiles the picture calls the model with another shape.
            if prompt.entry["uuid"] in uuids and x.shape == (batch * len(uuids), *prompt.shape[1:]):
                first = batch * uuids.index(prompt.entry["uuid"])
                own = prompt.entry["model_conds"].get("c_crossattn")
                copies = 1 if own is None or context is None else max(1, context.shape[1] // own.cond.shape[1])
                # Perturbed attention and its kin run the prompt again, and that second pass is not read.
                layers = self.heard.setdefault(prompt, []) if self.reads and not self.heard.get(prompt) else None
                bias = self.biases.get(prompt)
                if layers is not None or bias:
                    found.append(Chunk(prompt, slice(first, first + batch), copies, layers, bias))
        return found

    def __call__(
        self,
        executor: Callable[..., Tensor],
        x: Tensor,
        t: Tensor,
        c_concat: Any,
        c_crossattn: Tensor | None,
        control: Any,
        transformer_options: dict[str, Any],
        **kwargs: Any,
    ) -> Tensor:
        """The names are the host's, since another wrapper may pass them as keywords."""
        run, options = partial(executor, x, t, c_concat, c_crossattn, control, **kwargs), transformer_options
        chunks = self.chunks(x, c_crossattn, options.get("uuids", []))
        if not chunks:
            return run(options)
        listener = SteeredPass(self.prompts[0].taps, chunks, len(x), options.get("optimized_attention_override"))
        with listener.listening():
            output = run(options | {"optimized_attention_override": listener.in_front_of_override})
        for chunk in listener.steered if listener.has_steered else ():
            chunk.prompt.trace.steered_steps.add(self.step)
            self.predictions.setdefault(chunk.prompt, output[chunk.rows])
        return output

    def finish(self) -> None:
        for prompt, layers in self.heard.items():
            if len(layers) == len(prompt.taps):  # a cache may have skipped some
                prompt.learn(self.step, layers)
