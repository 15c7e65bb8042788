"""Finds words in any text encoder's output, by changing their tokens while its layers are hollowed out.

With every layer adding nothing, a row of the output depends on its own token alone, and a pass costs next to nothing.
"""

from collections.abc import Iterator
from functools import partial
from itertools import combinations, count
from math import comb
from typing import Any

import comfy.sd
import torch
from torch import Tensor, nn

from ....conform_core.groups import GroupsError
from ..families.blocks import blocks_of, linear_layers
from ..swapping import Swap, swapped
from .token_trace import with_ids


def measure_positions(
    clip: comfy.sd.CLIP, tokens: dict[str, Any], word_count: int
) -> tuple[tuple[tuple[int, ...], ...], int]:
    """Each word's rows, and the number of rows, from the result of `trace_words`.

    Each word changes in its own half of the passes. A row that moves in any other set of them is no single word's.
    """
    streams = {name: chunks for name, chunks in tokens.items() if isinstance(chunks, list)}
    tags = {getattr(token, "words", ()) for chunks in streams.values() for chunk in chunks for token, *_ in chunk}
    passes = next(n for n in count(2) if comb(n, n // 2) >= len(tags - {()}))
    codes = dict(zip(sorted(tags - {()}), combinations(range(passes), passes // 2), strict=False))

    def encoded(number: int | None) -> Tensor:
        def change(token: int) -> int:
            return token - (number in codes.get(getattr(token, "words", ()), ()))

        return clip.encode_from_tokens(tokens | {name: with_ids(chunks, change) for name, chunks in streams.items()})[0]

    clip.load_model(tokens)  # loading may wrap the layers, and must find them as they are
    with torch.inference_mode(), swapped(_hollowed(clip.cond_stage_model)):
        base = encoded(None)
        moved = torch.stack([(encoded(number) != base).flatten(1).any(1) for number in range(passes)], dim=1)

    words_of = {code: tag for tag, code in codes.items()} | {(): ()}
    positions: list[list[int]] = [[] for _ in range(word_count)]
    for row, flags in enumerate(moved.tolist()):
        code = tuple(number for number, flag in enumerate(flags) if flag)
        if code not in words_of:
            raise GroupsError(
                f"CONFORM cannot tell where the text encoder {type(clip.cond_stage_model).__name__.rstrip('_')} puts "
                "each word, because it blends them. Use CLIP Text Encode with this model."
            )
        for word in words_of[code]:
            positions[word].append(row)
    return tuple(map(tuple, positions)), len(base)


def _hollowed(encoder: nn.Module) -> Iterator[Swap]:
    for block in blocks_of(encoder):
        for layer in linear_layers(block):
            yield layer, "forward", partial(_zeros, layer.out_features)
        if hasattr(block, "mlp"):  # a mixture of experts has no linear layers
            yield block.mlp, "forward", partial(_zeros, None)


def _zeros(width: int | None, x: Tensor, *_: Any, **__: Any) -> Tensor:
    return x.new_zeros(*x.shape[:-1], width or x.shape[-1])
