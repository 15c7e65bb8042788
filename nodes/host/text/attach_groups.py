"""Puts resolved groups inside a conditioning, as token positions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import comfy.sd

from ....conform_core.groups import GroupsError, ResolvedGroups, Word
from ....conform_core.scene import Phrase, Scene
from .conditioning import FINGERPRINT_KEY, SCENE_KEY, Fingerprint, token_vectors
from .passages import BREAKS, CONCAT, SYNTAX, Passage
from .pictures import shift_behind_pictures
from .tokens import locate_words

Positions = dict[Word, tuple[int, ...]]


@dataclass(frozen=True)
class Encoding:
    conditioning: list[Any]
    positions: Positions


def attach_groups(clip: comfy.sd.CLIP, text: str, resolved: ResolvedGroups, given: list[Any] | None) -> list[Any]:
    """`given`, or else the encoding of `text`, with the groups on every entry that holds their words."""
    scene, prompt = resolved.scene, Passage.whole(text)
    if given is None:
        own = encode(clip, prompt, scene.words)
        return [with_scene(entry, scene, own.positions) for entry in own.conditioning]

    search = Search(clip, scene.words)
    found = [search.among(prompt.split(CONCAT), entry) for entry in given]
    if lost := [word.text for word in prompt.without(SYNTAX).holding(scene.words) if not any(word in f for f in found)]:
        raise GroupsError(
            f'The conditioning was not made from this text: it does not hold "{" ".join(lost)}" as the text has them. '
            "Give this node the encoder's clip and text, without macros or wildcards. If the encoder takes two texts, "
            "make them the same. Between prompts that were joined by Concat, put a line that says CONCAT."
        )
    return [with_scene(e, scene, f) if f or not scene.words else e for e, f in zip(given, found, strict=True)]


def encode(clip: comfy.sd.CLIP, passage: Passage, words: Sequence[Word]) -> Encoding:
    held = passage.holding(words)
    located = locate_words(clip, passage.text, list(held.values()))
    conditioning = clip.encode_from_tokens_scheduled(clip.tokenize(passage.text))
    if held and (actual := len(token_vectors(*conditioning[0]))) != located.length:
        raise GroupsError(
            f"The text has {located.length} tokens, but a node that patches this clip makes {actual} of them. "
            "Bypass that node, or write none in groups."
        )
    return Encoding(conditioning, dict(zip(held, located.words, strict=True)))


def fingerprint_of(entry: Sequence[Any], positions: Positions) -> Fingerprint:
    return Fingerprint.of(token_vectors(*entry), [at for word in positions.values() for at in word])


def with_scene(entry: Sequence[Any], scene: Scene[Word], positions: Positions) -> list[Any]:
    """The entry with as much of the scene as it holds."""
    placed = scene.map(lambda word: positions.get(word, ()))
    subjects = (
        replace(s, owner=s.owner if s.owner.nouns else Phrase(), parts=tuple(part for part in s.parts if part.nouns))
        for s in placed.subjects
    )
    if len(positions) < len(scene.words):
        placed = replace(placed, subjects=tuple(subject for subject in subjects if subject.words))
    options = {name: value for name, value in entry[1].items() if name != FINGERPRINT_KEY} | {SCENE_KEY: placed}
    return [entry[0], options | ({FINGERPRINT_KEY: fingerprint_of(entry, positions)} if positions else {})]


class Search:
    """Finds words in another node's conditioning, by encoding their text and looking for the same vectors."""

    def __init__(self, clip: comfy.sd.CLIP, words: Sequence[Word]) -> None:
        self.clip, self.words = clip, words
        self.encode = cache(lambda passage: encode(clip, passage, words))

    def among(self, passages: list[Passage], entry: Sequence[Any], start: int = 0) -> Positions:
        """Passages follow each other, from `start` on. One that is not there is passed over."""
        found: Positions = {}
        for passage in passages:
            tries = (self.find(rewrite, entry, start) for rewrite in passage.rewrites())
            found_here = next(filter(None, tries), {})
            if not found_here and len(parts := passage.split(BREAKS)) > 1:
                found_here = self.among(parts, entry, start)
            found |= found_here
            start = max((max(positions) + 1 for positions in found.values()), default=start)
        return found

    def find(self, passage: Passage, entry: Sequence[Any], start: int) -> Positions:
        if not passage.holding(self.words):
            return {}
        own = self.encode(passage)
        fingerprint, tokens = fingerprint_of(own.conditioning[0], own.positions), token_vectors(*entry)
        positions = fingerprint.positions.tolist()
        offset = fingerprint.offset_in(tokens, range(start - min(positions), len(tokens)))
        if offset is None:
            offset = shift_behind_pictures(self.clip, own.conditioning[0][0], entry[0], positions)
        if offset is None:
            return {}
        return {word: tuple(offset + at for at in positions) for word, positions in own.positions.items()}
