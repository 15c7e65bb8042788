"""Where a prompt's words lie along the token axis of its conditioning, for each kind of text encoder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import comfy.sd
import comfy.sd1_clip
import torch
from torch import Tensor

from ....conform_core.groups import GroupsError, Word
from .token_trace import Chunks, trace_words

_QWEN_TURN_START = 151644
_QWEN_USER_LINE = [872, 198]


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
    dropped_prefix: Callable[[list[Any]], int] = lambda tokens: 0


# Blocks follow each other along the token axis. The streams of one block share their positions.
_Layout = list[list[_Stream]]


def locate_words(clip: comfy.sd.CLIP, text: str, words: Sequence[Word]) -> WordPositions:
    """The positions of `words`, which must not overlap, in what `clip` makes of `text`."""
    layout = _layout(clip.cond_stage_model)
    traced = trace_words(clip, text, words, [stream.name for block in layout for stream in block])
    blocks = [_shared([_positions(s, traced[s.name], len(words)) for s in block], words) for block in layout]

    positions: list[tuple[int, ...]] = [() for _ in words]
    length = 0
    for block in blocks:
        positions = [old + tuple(length + at for at in new) for old, new in zip(positions, block.words, strict=True)]
        length += block.length
    for word, found in zip(words, positions, strict=True):
        if not found:
            raise GroupsError(
                f'The text encoder has no token for "{word.text}". Reword it, or write groups that leave it out.'
            )
    return WordPositions(tuple(positions), length)


def token_count(tensor: Tensor, options: dict[str, Any]) -> int:
    """The length of one conditioning entry's token axis. Anima's adapter makes one key of each T5 id."""
    return len(options["t5xxl_ids"]) if "t5xxl_ids" in options else tensor.shape[1]


def _positions(stream: _Stream, chunks: Chunks, word_count: int) -> WordPositions:
    row: list[Any] = []
    for chunk in chunks:
        # The encoder drops an embedding of the wrong width, closes the gap and pads the chunk's end.
        kept = [token for token in chunk if not torch.is_tensor(token) or token.shape[-1] == _width(stream)]
        row += kept + [None] * (len(chunk) - len(kept))
    row = row[stream.dropped_prefix(row) :]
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
    if layout := _LAYOUTS.get(_assembler(encoder)):
        blocks = layout(encoder)
        models = [stream.model for block in blocks for stream in block if stream.model]
        if blocks and all(_assembler(model) == "ClipTokenWeightEncoder" for model in models):
            return blocks
    raise GroupsError(
        f"CONFORM cannot tell where the text encoder {type(encoder).__name__.rstrip('_')} puts each word. "
        "Use CLIP Text Encode with this model."
    )


def _assembler(model: Any) -> str:
    return next((cls.__name__ for cls in type(model).__mro__ if "encode_token_weights" in vars(cls)), "")


def _single(encoder: Any) -> _Layout:
    return [[_Stream(encoder.clip_name, getattr(encoder, encoder.clip))]]


def _clip_pair(encoder: Any) -> _Layout:
    streams = [_Stream(name, model) for name, model in (("l", encoder.clip_l), ("g", encoder.clip_g)) if model]
    return [streams] if streams else []


def _t5(encoder: Any) -> _Layout:
    return [[_Stream("t5xxl", encoder.t5xxl)]] if encoder.t5xxl else []


def _qwen_image(encoder: Any) -> _Layout:
    return [[_Stream(encoder.clip_name, getattr(encoder, encoder.clip), _system_turn_length)]]


def _system_turn_length(tokens: list[Any]) -> int:
    """Qwen-Image keeps what follows the header of the chat's second turn."""
    turn = [at for at, token in enumerate(tokens) if token == _QWEN_TURN_START][:2][-1]
    has_header = tokens[turn + 1 : turn + 3] == _QWEN_USER_LINE and len(tokens) > turn + 3
    return turn + 3 if has_header else turn


_LAYOUTS: dict[str, Callable[[Any], _Layout]] = {
    "SD1ClipModel": _single,
    "Flux2TEModel": _single,
    "SDXLClipModel": _clip_pair,
    "FluxClipModel": _t5,
    "SD3ClipModel": lambda encoder: _clip_pair(encoder) + _t5(encoder),
    "QwenImageTEModel": _qwen_image,
    "AnimaTEModel": lambda encoder: [[_Stream("t5xxl", None)]],
}
