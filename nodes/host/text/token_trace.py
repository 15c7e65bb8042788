"""Follows chosen words through ComfyUI's own tokenizing: templates, weights, embeddings and chunks.

Each word is fenced with private-use characters, and a copy of the tokenizer runs on the fenced text. Wherever it
hands a stretch of text to the vocabulary, the fences come off and the tokens between them are tagged. The result
counts only if it equals the tokens of the plain text.
"""

import copy
import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import comfy.sd
import comfy.sd1_clip
import torch

from ....conform_core.groups import GroupsError, Word

# One encoder's tokens, chunk by chunk: an id, or a vector of a textual embedding.
Chunks = list[list[Any]]

_FIRST_FENCE = 0x100000
_FENCE = re.compile("([\U00100000-\U0010fffd])")
# Vocabularies spell these differently by context, and none of them is part of a word.
_SPACES_AND_UNKNOWNS = re.compile("</w>|<unk>|\u2581|\u0120")


class TaggedToken(int):
    """A token id that knows which of the chosen words it spells."""

    words: tuple[int, ...] = ()


def trace_words(clip: comfy.sd.CLIP, text: str, words: Sequence[Word], streams: Sequence[str]) -> dict[str, Chunks]:
    """The tokens of `text` for each named stream, where those of `words[i]` are tagged with i."""
    if stray := _FENCE.search(text):
        raise GroupsError(f"The prompt has the private-use character U+{ord(stray[0]):X}. Delete it.")
    tracer = copy.copy(clip)
    tracer.tokenizer = copy.copy(clip.tokenizer)
    for name, stream in vars(clip.tokenizer).items():
        if isinstance(stream, comfy.sd1_clip.SDTokenizer) and name.removeprefix("clip_") in streams:
            traced_stream = copy.copy(stream)
            traced_stream.tokenizer = _TaggingVocabulary(stream)
            setattr(tracer.tokenizer, name, traced_stream)

    plain, traced = clip.tokenize(text), tracer.tokenize(_fenced(text, words))
    chunks = {name: _without_weights(traced[name]) for name in streams}
    if any(_ids(chunks[name]) != _ids(_without_weights(plain[name])) for name in streams):
        raise _lost_track(words)
    return chunks


class _TaggingVocabulary:
    """Stands where a stream keeps its Hugging Face or SentencePiece tokenizer.

    Character offsets would be shorter, but SentencePiece and transformers 4's CLIP and Qwen tokenizers give none.
    """

    def __init__(self, stream: comfy.sd1_clip.SDTokenizer) -> None:
        self._stream = stream
        self._body = slice(stream.tokens_start, -1 if stream.tokenizer_adds_end_token else None)
        self._spellings = {"": ""}

    def __call__(self, fenced: str) -> dict[str, list[int]]:
        parts = _FENCE.split(fenced)
        pieces, fences = parts[::2], [ord(fence) - _FIRST_FENCE for fence in parts[1::2]]
        ids = self._ids("".join(pieces))
        if fences:
            ids[self._body] = self._tag(ids[self._body], pieces, fences)
        return {"input_ids": ids}

    def _tag(self, ids: list[int], pieces: list[str], fences: list[int]) -> list[TaggedToken]:
        """Lays the pieces and the tokens side by side in the vocabulary's own spelling."""
        tokens = list(map(TaggedToken, ids))
        token_spellings = list(map(self._spell_token, ids))
        piece_spellings = list(map(self._spell_text, pieces))
        if "".join(token_spellings) != "".join(piece_spellings):
            return tokens
        token_ends = list(accumulate(map(len, token_spellings)))
        piece_ends = list(accumulate(map(len, piece_spellings)))
        for at in range(len(fences) - 1):
            start, end = piece_ends[at], piece_ends[at + 1]
            if fences[at] == fences[at + 1] and start < end:
                for token in tokens[bisect_right(token_ends, start) : bisect_left(token_ends, end) + 1]:
                    token.words += (fences[at],)
        return tokens

    def _ids(self, text: str) -> list[int]:
        return list(self._stream.tokenizer(text)["input_ids"])

    def _spell_token(self, token: int) -> str:
        return _SPACES_AND_UNKNOWNS.sub("", self._stream.inv_vocab[token])

    def _spell_text(self, text: str) -> str:
        if text not in self._spellings:
            self._spellings[text] = "".join(map(self._spell_token, self._ids(text)[self._body]))
        return self._spellings[text]


def _fenced(text: str, words: Sequence[Word]) -> str:
    parts, done = [], 0
    for index, word in sorted(enumerate(words), key=lambda pair: pair[1].start):
        fence = chr(_FIRST_FENCE + index)
        parts += [text[done : word.start], fence, word.text, fence]
        done = word.end
    return "".join([*parts, text[done:]])


def _without_weights(chunks: list[list[tuple[Any, ...]]]) -> Chunks:
    return [[pair[0] for pair in chunk] for chunk in chunks]


def _ids(chunks: Chunks) -> list[list[int | None]]:
    return [[None if torch.is_tensor(token) else token for token in chunk] for chunk in chunks]


def _lost_track(words: Sequence[Word]) -> GroupsError:
    names = ", ".join(word.text for word in words)
    return GroupsError(
        f"The text encoder reads one of the grouped words ({names}) as prompt syntax, such as a weight or an "
        "embedding's name. Remove that word from the groups."
    )
