"""Follows chosen words through ComfyUI's own tokenizing: templates, weights, embeddings and chunks.

Each word is fenced with private-use characters, and a copy of the tokenizer runs on the fenced text. Wherever it
hands a stretch of text to the vocabulary, the fences come off and the tokens between them are tagged. The result
counts only if it equals the tokens of the plain text.
"""

import copy
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import comfy.sd
import comfy.sd1_clip
import torch

from ....conform_core.groups import GroupsError, Word

# One encoder's tokens, chunk by chunk, each with its weight. A token is an id, or a vector of a textual embedding.
Chunks = list[list[tuple[Any, ...]]]

_FIRST_FENCE = 0x100000
_FENCE = re.compile("([\U00100000-\U0010fffd])")
# Vocabularies spell these differently by context, and none of them is part of a word.
_SPACES_AND_UNKNOWNS = re.compile("</w>|<unk>|\u2581|\u0120")
# A tag rides in an id's high digits, since some tokenizers copy ids with `int`.
_TAG = 2**32


class TaggedToken(int):
    """A token id that knows which of the chosen words it spells."""

    words: tuple[int, ...] = ()


def trace_words(
    clip: comfy.sd.CLIP, text: str, words: Sequence[Word], streams: Sequence[str] | None = None
) -> dict[str, Any]:
    """`clip.tokenize(text)`, where the tokens of `words[i]` are tagged with i, in the named streams or else in all."""
    if stray := _FENCE.search(text):
        raise GroupsError(f"The prompt has the private-use character U+{ord(stray[0]):X}. Delete it.")
    tags: list[tuple[int, ...]] = [()]
    tracer = copy.copy(clip)
    tracer.tokenizer = copy.copy(clip.tokenizer)
    for name, stream in vars(clip.tokenizer).items():
        if isinstance(stream, comfy.sd1_clip.SDTokenizer):
            traced_stream = copy.copy(stream)
            traced_stream.tokenizer = _TaggingVocabulary(stream, tags)
            setattr(tracer.tokenizer, name, traced_stream)

    def untangled(token: int) -> TaggedToken:
        tagged = TaggedToken(token % _TAG)
        tagged.words = tags[token // _TAG]
        return tagged

    plain, traced = clip.tokenize(text), tracer.tokenize(_fenced(text, words))
    names = streams or [name for name, chunks in plain.items() if isinstance(chunks, list)]
    tagged = {name: with_ids(traced.get(name, []), untangled) for name in names}
    if any(_ids(tagged[name]) != _ids(plain[name]) for name in names):
        raise _lost_track(words)
    return plain | tagged


def with_ids(chunks: Chunks, change: Callable[[int], int]) -> Chunks:
    return [[(change(token) if isinstance(token, int) else token, *rest) for token, *rest in chunk] for chunk in chunks]


class _TaggingVocabulary:
    """Stands where a stream keeps its Hugging Face or SentencePiece tokenizer, and adds to `tags`.

    Character offsets would be shorter, but SentencePiece and transformers 4's CLIP and Qwen tokenizers give none.
    """

    def __init__(self, stream: comfy.sd1_clip.SDTokenizer, tags: list[tuple[int, ...]]) -> None:
        self._stream, self._tags = stream, tags
        self._body = slice(stream.tokens_start, -1 if stream.tokenizer_adds_end_token else None)
        self._spellings = {"": ""}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream.tokenizer, name)

    def __call__(self, fenced: str, **options: Any) -> dict[str, list[int]]:
        parts = _FENCE.split(fenced)
        pieces, fences = parts[::2], [ord(fence) - _FIRST_FENCE for fence in parts[1::2]]
        ids = self._ids("".join(pieces), **options)
        if fences:
            ids[self._body] = self._tag(ids[self._body], pieces, fences)
        return {"input_ids": ids}

    def _tag(self, ids: list[int], pieces: list[str], fences: list[int]) -> list[int]:
        """Lays the pieces and the tokens side by side in the vocabulary's own spelling."""
        token_spellings = list(map(self._spell_token, ids))
        piece_spellings = list(map(self._spell_text, pieces))
        if "".join(token_spellings) != "".join(piece_spellings):
            return ids
        token_ends = list(accumulate(map(len, token_spellings)))
        piece_ends = list(accumulate(map(len, piece_spellings)))
        for at in range(len(fences) - 1):
            start, end = piece_ends[at], piece_ends[at + 1]
            if fences[at] == fences[at + 1] and start < end:
                for index in range(bisect_right(token_ends, start), bisect_left(token_ends, end) + 1):
                    tag, token = divmod(ids[index], _TAG)
                    ids[index] = len(self._tags) * _TAG + token
                    self._tags.append((*self._tags[tag], fences[at]))
        return ids

    def _ids(self, text: str, **options: Any) -> list[int]:
        return list(self._stream.tokenizer(text, **options)["input_ids"])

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


def _ids(chunks: Chunks) -> list[list[int | None]]:
    return [[None if torch.is_tensor(token) else token for token, *_ in chunk] for chunk in chunks]


def _lost_track(words: Sequence[Word]) -> GroupsError:
    names = ", ".join(word.text for word in words)
    return GroupsError(
        f"The text encoder reads one of the grouped words ({names}) as prompt syntax, such as a weight or an "
        "embedding's name. Remove that word from the groups."
    )
