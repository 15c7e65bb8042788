"""ComfyUI's UNet: SD1.x, SD2, SDXL and their kin. Its blocks say where things lie, so it is not measured."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from comfy.ldm.modules.attention import BasicTransformerBlock
from comfy.ldm.modules.diffusionmodules.openaimodel import Downsample, ResBlock, Upsample
from torch import Tensor, nn

from .listener import Listener, Site, Tap, call_of
from .record import BlockMemory, Family

TRANSFORMER_GROWTH = 28  # what a block keeps for the backward pass, in multiples of its input
CLIP_CHUNK = 77
BOOSTED_BELOW = 3  # steering moves a UNet less than a transformer


@dataclass(eq=False)
class UNetTap:
    """Listens at a block's query and key projections, which run even when another pack replaces the attention."""

    block: Any

    def attach(self, listener: Listener, hooks: ExitStack) -> None:
        seen: dict[str, Any] = {}
        attention = self.block.attn2

        def on_block(_block: nn.Module, _args: Any, kwargs: dict[str, Any]) -> None:
            seen["grid"] = tuple(kwargs["transformer_options"]["activations_shape"][-2:])

        def on_queries(_layer: nn.Module, _inputs: Any, q: Tensor) -> None:
            seen["q"] = q

        def on_keys(_layer: nn.Module, _inputs: Any, k: Tensor) -> None:
            site = Site(seen["grid"], 0, range(k.shape[1]))
            if listener.reads:
                q = seen.pop("q")
                listener.hear(self, site, call_of(q, k[: len(q)], attention.heads))  # NAG appends its negative's keys
            listener.claim = partial(listener.attend, site)

        def on_exit(*_: Any) -> None:
            listener.claim = None

        hooks.enter_context(self.block.register_forward_pre_hook(on_block, with_kwargs=True))
        if listener.reads:
            hooks.enter_context(attention.to_q.register_forward_hook(on_queries))
        hooks.enter_context(attention.to_k.register_forward_hook(on_keys))
        hooks.enter_context(self.block.register_forward_hook(on_exit))


def stages(module: nn.Module) -> Iterator[nn.Module]:
    """Blocks and changes of size. Nine tenths of the layers lie within blocks, and are not visited."""
    for child in module.children():
        if isinstance(child, ResBlock | BasicTransformerBlock | Downsample | Upsample):
            yield child
        else:
            yield from stages(child)


def levels(network: nn.Module) -> Iterator[tuple[Any, int]]:
    """The blocks in running order, each with how many halvings below the latent it lies."""
    level = 0
    for stage in stages(network):
        level += isinstance(stage, Downsample) - isinstance(stage, Upsample)
        if isinstance(stage, ResBlock | BasicTransformerBlock):
            yield stage, level


def unet_taps(network: nn.Module) -> list[Tap]:
    return [UNetTap(block) for block, _ in levels(network) if isinstance(block, BasicTransformerBlock)]


def paper_taps(network: nn.Module) -> list[Tap]:
    """The layers of the coarsest level with attention on the way down: 16 x 16 on SD1.5, as in the paper."""
    way_down = levels(network.get_submodule("input_blocks"))
    depth = max(level for block, level in way_down if isinstance(block, BasicTransformerBlock))
    blocks = (block for block, level in levels(network) if level == depth)
    return [UNetTap(block) for block in blocks if isinstance(block, BasicTransformerBlock)]


def unet_blocks(network: nn.Module) -> list[nn.Module]:
    return [block for block, _ in levels(network)]


def unet_loads(network: nn.Module, cells: int, _text_tokens: int) -> list[BlockMemory]:
    loads = []
    for block, level in levels(network):
        pixels = cells / 4**level
        if isinstance(block, ResBlock):
            loads.append(
                BlockMemory(block, pixels * block.channels, pixels * 2 * (block.channels + block.out_channels))
            )
        else:
            inputs = pixels * block.norm2.normalized_shape[0]
            # The second input is that of the norm before a run of these blocks, which is kept either way.
            loads.append(BlockMemory(block, 2 * inputs, TRANSFORMER_GROWTH * inputs))
    return loads


def clip_chunk_insides(tokens: int) -> list[int]:
    """All but each chunk's first and last token, as Attend-and-Excite has it. The first draws most attention."""
    return [position for position in range(tokens) if 0 < position % CLIP_CHUNK < CLIP_CHUNK - 1]


def unet_family(name: str) -> Family:
    family = Family(name, unet_taps, paper_taps, unet_blocks, unet_loads, boosted_below=BOOSTED_BELOW)
    if name.startswith("SD15"):
        family = replace(family, competitors=clip_chunk_insides)
    return replace(family, from_paper=True) if name.startswith(("SD15", "SD20", "SD21")) else family
