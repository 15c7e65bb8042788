"""Where a prompt's words lie along the token axis of its conditioning.

Where an encoder gives one row for each token, they are counted, without running it. Any other is measured.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import comfy.sd
import comfy.sd1_clip
import torch

from ....conform_core.groups import GroupsError, Word
from .hollow_encoder import measure_positions
from .token_trace import Chunks, trace_words


@dataclass(frozen=True)
class WordPositions:
    """Each word's positions, on an axis of `length` tokens."""

    words: tuple[tuple[int, ...], ...]
    length: int


@dataclass(frozen=True)
class _Stream:
    """One entry of the tokenizer's result, and the model that embeds it, if the text encoder has it."""

    name: str
    model: Any


# Blocks follow each other along the token axis. The streams of one block share their positions.
_Layout = list[list[_Stream]]


def locate_words(clip: comfy.sd.CLIP, text: str, words: Sequence[Word]) -> WordPositions:
    """The positions of `words`, which must not overlap, in what `clip` makes of `text`."""
    if layout := _layout(clip.cond_stage_model):
        located = _counted(clip, text, words, layout)
    else:
        located = WordPositions(*measure_positions(clip, trace_words(clip, text, words), len(words)))
    for word, found in zip(words, located.words, strict=True):
        if not found:
            raise GroupsError(
                f'The text encoder has no token for "{word.text}". Reword it, or write groups that leave it out.'
            )
    return located


def _counted(clip: comfy.sd.CLIP, text: str, words: Sequence[Word], layout: _Layout) -> WordPositions:
    traced = trace_words(clip, text, words, [stream.name for block in layout for stream in block])
    blocks = [_shared([_positions(s, traced[s.name], len(words)) for s in block], words) for block in layout]
    positions: list[tuple[int, ...]] = [() for _ in words]
    length = 0
    for block in blocks:
        positions = [old + tuple(length + at for at in new) for old, new in zip(positions, block.words, strict=True)]
        length += block.length
    return WordPositions(tuple(positions), length)


def _positions(stream: _Stream, chunks: Chunks, word_count: int) -> WordPositions:
    row: list[Any] = []
    for chunk in chunks:
        # The encoder drops an embedding of the wrong width, closes the gap and pads the chunk's end.
        kept = [token for token, *_ in chunk if not torch.is_tensor(token) or token.shape[-1] == _width(stream)]
        row += kept + [None] * (len(chunk) - len(kept))
    positions: list[list[int]] = [[] for _ in range(word_count)]
    for position, token in enumerate(row):
        for word in getattr(token, "words", ()):
            positions[word].append(position)
    return WordPositions(tuple(map(tuple, positions)), len(row))


def _width(stream: _Stream) -> int:
    return stream.model.transformer.get_input_embeddings().embedding_dim if stream.model else 0


def _shared(streams: list[WordPositions], words: Sequence[Word]) -> WordPositions:
    for index, word in enumerate(words):
        if len({stream.words[index] for stream in streams}) > 1:
            raise GroupsError(
                f'An embedding before "{word.text}" does not fit both of this model\'s CLIP encoders, so they put '
                "the word in different places. Remove the embedding, or move it to the end of the prompt."
            )
    return WordPositions(streams[0].words, min(stream.length for stream in streams))


def _layout(encoder: Any) -> _Layout:
    """Goes by the class that assembles the encoder's output, since a subclass that does so may move tokens."""
    blocks = _LAYOUTS.get(_assembler(encoder), lambda _: [])(encoder)
    models = [stream.model for block in blocks for stream in block if stream.model]
    return blocks if all(_assembler(model) == "ClipTokenWeightEncoder" for model in models) else []


def _assembler(model: Any) -> str:
    return next((cls.__name__ for cls in type(model).__mro__ if "encode_token_weights" in vars(cls)), "")


def _single(encoder: Any) -> _Layout:
    return [[_Stream(encoder.clip_name, getattr(encoder, encoder.clip))]]


def _clip_pair(encoder: Any) -> _Layout:
    streams = [_Stream(name, model) for name, model in (("l", encoder.clip_l), ("g", encoder.clip_g)) if model]
    return [streams] if streams else []


def _t5(encoder: Any) -> _Layout:
    return [[_Stream("t5xxl", encoder.t5xxl)]] if encoder.t5xxl else []


_LAYOUTS: dict[str, Callable[[Any], _Layout]] = {
    "SD1ClipModel": _single,
    "Flux2TEModel": _single,
    "SDXLClipModel": _clip_pair,
    "FluxClipModel": _t5,
    "SD3ClipModel": lambda encoder: _clip_pair(encoder) + _t5(encoder),
    "AnimaTEModel": lambda encoder: [[_Stream("t5xxl", None)]],
}
