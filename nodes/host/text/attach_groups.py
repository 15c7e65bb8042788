"""Puts resolved groups inside a conditioning, as token positions."""

import re
from collections.abc import Iterator
from typing import Any

import comfy.sd

from ....conform_core.groups import GroupsError, ResolvedGroups, Word
from .conditioning import SCENE_KEY
from .tokens import locate_words, token_count

# In the text that describes a given conditioning, this line stands where Conditioning (Concat) joined two prompts.
_CONCAT_LINE = re.compile(r"\r?\n[ \t]*CONCAT[ \t]*\r?\n")


def attach_groups(clip: comfy.sd.CLIP, text: str, resolved: ResolvedGroups, given: list[Any] | None) -> list[Any]:
    """`given`, or else the encoding of `text`, with the groups on every entry."""
    words = resolved.scene.words
    positions: dict[Word, tuple[int, ...]] = {}
    length = 0
    for start, end in [(0, len(text))] if given is None else _concatenated_parts(text):
        inside = [word for word in words if start <= word.start < end]
        moved = [Word(word.text, word.start - start, word.end - start) for word in inside]
        located = locate_words(clip, text[start:end], moved)
        for word, found in zip(inside, located.words, strict=True):
            positions[word] = tuple(length + position for position in found)
        length += located.length

    conditioning = clip.encode_from_tokens_scheduled(clip.tokenize(text)) if given is None else given
    for tensor, options in conditioning:
        if (actual := token_count(tensor, options)) != length:
            raise GroupsError(
                f"The text makes {length} tokens, but the conditioning has {actual}. Give this node the same clip "
                "and the same text that made the conditioning. Between prompts that were encoded apart and then "
                "joined, put a line that says CONCAT."
            )

    scene = resolved.scene.map(positions.__getitem__)
    return [[tensor, {**options, SCENE_KEY: scene}] for tensor, options in conditioning]


def _concatenated_parts(text: str) -> Iterator[tuple[int, int]]:
    start = 0
    for line in _CONCAT_LINE.finditer(text):
        yield start, line.start()
        start = line.end()
    yield start, len(text)
