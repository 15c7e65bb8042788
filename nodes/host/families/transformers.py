"""The transformer families. Depths are shares of the stack, so one record serves a model's every size."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .listener import Listener, Site, Tap
from .record import BlockMemory, Family
from .transformer_tap import Locate, TokenOrder, TransformerTap


class Depths(NamedTuple):
    """The share of the stack that paper mode reads."""

    first: float
    end: float


SD3_DEPTHS = Depths(4 / 24, 16 / 24)  # JEDI stops after block 16 of 24
FLUX_DEPTHS = Depths(4 / 57, 28 / 57)  # EnMMDiT stops after block 28 of 57
FAST_ALLOWANCE = 10**9  # numbers, so 2 GB in bf16


def text_then_picture(_network: Any, inputs: dict[str, Any], grid: tuple[int, ...]) -> Site:
    """Reference pictures, if any, follow."""
    return Site(grid, inputs["context"].shape[1], range(inputs["context"].shape[1]))


def left_padded(network: Any, inputs: dict[str, Any], grid: tuple[int, ...]) -> Site:
    return text_then_picture(network, inputs, grid)._replace(padded_left=True)


def cross_attention(_network: Any, inputs: dict[str, Any], grid: tuple[int, ...]) -> Site:
    return Site(grid, 0, range(inputs["context"].shape[1]))


def references_first(network: Any, inputs: dict[str, Any], grid: tuple[int, ...]) -> Site:
    """The references' captions, the prompt, the references, the picture; Z-Image pads each on the right."""
    multiple, pixels = network.pad_tokens_multiple or 1, math.prod(grid)
    references = len(inputs.get("ref_latents", ()))
    lengths = [caption.shape[1] for caption in inputs.get("ref_contexts", ())[:references]]
    lengths += [1] * (references - len(lengths))  # a missing caption is all padding
    first = sum(length + -length % multiple for length in lengths)
    return Site(grid, -(pixels + -pixels % multiple), range(first, first + inputs["context"].shape[1]))


class FluxOrder(TokenOrder):
    """Follows the prompt when a model patch puts tokens before it, as USO's style reference does."""

    def attach(self, listener: Listener, hooks: ExitStack) -> None:
        super().attach(listener, hooks)
        embedded: list[Tensor] = []

        def on_first_block(_block: nn.Module, _args: Any, kwargs: dict[str, Any]) -> None:
            if not embedded:
                return  # the block is being recomputed
            text, prompt = kwargs["txt"], embedded.pop()
            added = text.shape[1] - self.site.first_pixel
            if added and not torch.equal(text[:, added:], prompt):
                raise RuntimeError("CONFORM: a model patch rearranges the prompt's tokens. Bypass that node.")
            self.site = self.site._replace(first_pixel=text.shape[1], text=range(added, text.shape[1]))

        hooks.enter_context(self.network.txt_in.register_forward_hook(lambda _, __, text: embedded.append(text)))
        hooks.enter_context(self.network.double_blocks[0].register_forward_pre_hook(on_first_block, with_kwargs=True))


@dataclass(frozen=True)
class Stack:
    """How one of ComfyUI's transformer classes is put together."""

    lists: tuple[str, ...]  # its lists of blocks in which the picture attends to the prompt
    width: Callable[[Any], int]
    backend: str
    locate: Locate
    depths: Depths
    growth: float  # what a block keeps for the backward pass, in multiples of its input
    preamble: tuple[str, ...] = ()  # lists of blocks that the picture passes first
    layer: str = ""  # the part of a block that attends to the prompt
    patch_size: str = "patch_size"
    order: type[TokenOrder] = TokenOrder

    def blocks(self, network: nn.Module, lists: Sequence[str] | None = None) -> list[nn.Module]:
        """A ControlNet has the same lists as its model, or some of them."""
        return [block for name in lists or self.preamble + self.lists for block in getattr(network, name, ())]

    def taps(self, network: nn.Module) -> list[Tap]:
        order = self.order(network, getattr(network, self.patch_size), self.locate, self.backend)
        blocks = self.blocks(network, self.lists)
        return [TransformerTap(block, block.get_submodule(self.layer), order) for block in blocks]

    def paper_taps(self, network: nn.Module) -> list[Tap]:
        taps = self.taps(network)
        first = round(self.depths.first * len(taps))
        return taps[first : max(first + 1, round(self.depths.end * len(taps)))]

    def loads(self, network: nn.Module, cells: int, text_tokens: int) -> list[BlockMemory]:
        tokens = math.ceil(cells / getattr(network, self.patch_size) ** 2) + (0 if self.layer else text_tokens)
        inputs = tokens * self.width(network)
        return [BlockMemory(block, inputs, self.growth * inputs) for block in self.blocks(network)]

    def family(self, name: str, configs: tuple[str, ...]) -> Family:
        return Family(name, configs, self.taps, self.paper_taps, self.blocks, self.loads, fast_allowance=FAST_ALLOWANCE)


flux_like = partial(
    Stack,
    ("double_blocks", "single_blocks"),
    lambda network: network.hidden_size,
    "comfy.ldm.flux.math.optimized_attention",
    depths=FLUX_DEPTHS,
    order=FluxOrder,
)
FLUX = flux_like(locate=text_then_picture, growth=20)
FLUX2 = flux_like(locate=left_padded, growth=24)
MMDIT = Stack(
    ("joint_blocks",),
    lambda network: network.hidden_size,
    "comfy.ldm.modules.diffusionmodules.mmdit.optimized_attention",
    text_then_picture,
    SD3_DEPTHS,
    growth=24,
)
QWEN = Stack(
    ("transformer_blocks",),
    lambda network: network.inner_dim,
    "comfy.ldm.qwen_image.model.optimized_attention_masked",
    text_then_picture,
    FLUX_DEPTHS,
    growth=20,
)
LUMINA = Stack(
    ("layers",),
    lambda network: network.dim,
    "comfy.ldm.lumina.model.optimized_attention_masked",
    references_first,
    SD3_DEPTHS,
    growth=28,
    preamble=("noise_refiner",),
)
COSMOS = Stack(
    ("blocks",),
    lambda network: network.model_channels,
    "comfy.ldm.cosmos.predict2.optimized_attention",
    cross_attention,
    SD3_DEPTHS,
    growth=24,
    layer="cross_attn",
    patch_size="patch_spatial",
)
PIXART = Stack(
    ("blocks",),
    lambda network: network.hidden_size,
    "comfy.ldm.pixart.blocks.optimized_attention",
    cross_attention,
    SD3_DEPTHS,
    growth=16,
    layer="cross_attn",
)

TRANSFORMERS = (
    MMDIT.family("SD3 and SD3.5", ("SD3",)),
    FLUX.family("Flux.1", ("Flux", "FluxSchnell", "FluxInpaint")),
    FLUX2.family("Flux.2 and Klein", ("Flux2",)),
    FLUX.family("Chroma", ("Chroma",)),
    FLUX.family("Chroma Radiance", ("ChromaRadiance",)),
    QWEN.family("Qwen-Image", ("QwenImage",)),
    LUMINA.family("Z-Image and Lumina 2", ("ZImage", "Lumina2")),
    COSMOS.family("Anima", ("Anima",)),
    PIXART.family("PixArt", ("PixArtAlpha", "PixArtSigma")),
)
