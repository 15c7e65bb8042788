"""Any network that is not ComfyUI's UNet. Where its picture attends to its prompt is measured when it runs."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torch import nn

from .blocks import blocks_of, width_of
from .listener import Tap
from .record import BlockMemory, Family
from .transformer_tap import TransformerTap

# The shares of the stack between which paper mode reads.
SD3_DEPTHS = 4 / 24, 16 / 24  # JEDI stops after block 16 of 24
FLUX_DEPTHS = 4 / 57, 28 / 57  # EnMMDiT stops after block 28 of 57
# The networks whose gradient the tests verify. Any other has its own checked on first use.
VERIFIED = {
    "comfy.ldm.modules.diffusionmodules.mmdit.OpenAISignatureMMDITWrapper": SD3_DEPTHS,
    "comfy.ldm.flux.model.Flux": FLUX_DEPTHS,
    "comfy.ldm.chroma.model.Chroma": FLUX_DEPTHS,
    "comfy.ldm.chroma_radiance.model.ChromaRadiance": FLUX_DEPTHS,
    "comfy.ldm.qwen_image.model.QwenImageTransformer2DModel": FLUX_DEPTHS,
    "comfy.ldm.krea2.model.SingleStreamDiT": FLUX_DEPTHS,
    "comfy.ldm.lumina.model.NextDiT": SD3_DEPTHS,
    "comfy.ldm.anima.model.Anima": SD3_DEPTHS,
    "comfy.ldm.pixart.pixartms.PixArtMS": SD3_DEPTHS,
}
GROWTH = 28  # the most that any of those keeps in a block for the backward pass, in multiples of the block's input
TOKEN_SIDE = 16  # pixels; no transformer's tokens are smaller


def class_of(network: nn.Module) -> str:
    return f"{type(network).__module__}.{type(network).__qualname__}"


def is_verified(network: nn.Module) -> bool:
    return class_of(network) in VERIFIED


def with_taps(family: Family, network: nn.Module, taps: Sequence[Tap]) -> Family:
    start, end = (round(share * len(taps)) for share in VERIFIED.get(class_of(network), FLUX_DEPTHS))
    return replace(family, taps=lambda _: taps, paper_taps=lambda _: taps[start : max(start + 1, end)])


def transformer_family(name: str, model: Any) -> Family:
    """Before measuring, every block is taken for one in which the picture attends to the prompt."""
    network = model.diffusion_model
    blocks = blocks_of(network) if isinstance(network, nn.Module) else []  # a TensorRT engine is no module
    widths = list(map(width_of, blocks))
    patch = max(1, TOKEN_SIDE // model.latent_format.spacial_downscale_ratio)

    def loads(_network: nn.Module, cells: int, text_tokens: int) -> list[BlockMemory]:
        sizes = ((math.ceil(cells / patch**2) + text_tokens) * width for width in widths)
        return [BlockMemory(block, size, GROWTH * size) for block, size in zip(blocks, sizes, strict=True)]

    def own_or_found(other: nn.Module) -> list[nn.Module]:
        return blocks if other is network else blocks_of(other)  # a ControlNet's

    family = Family(name, lambda _: (), lambda _: (), own_or_found, loads, is_measured=True)
    return with_taps(family, network, list(map(TransformerTap, blocks)))
