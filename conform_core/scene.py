"""What a prompt asks for: subjects, each with its parts, and perhaps a place and a count.

The same records hold the prompt's words, and later those words' positions among the model's tokens.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

Place = Literal["left", "right", "top", "bottom", "centre"]


@dataclass(frozen=True)
class Phrase[T]:
    """One thing with what describes it. `nouns` are those of the `words` that name it."""

    label: str = ""
    words: tuple[T, ...] = ()
    nouns: tuple[T, ...] = ()

    @property
    def attributes(self) -> tuple[T, ...]:
        return tuple(word for word in self.words if word not in self.nouns)

    def map[U](self, convert: Callable[[T], Iterable[U]]) -> "Phrase[U]":
        words, nouns = (tuple(new for old in some for new in convert(old)) for some in (self.words, self.nouns))
        return Phrase(self.label, words, nouns)


@dataclass(frozen=True)
class Subject[T]:
    """`owner` has no words where the prompt names none. A `count` of 0 leaves the number open."""

    owner: Phrase[T]
    parts: tuple[Phrase[T], ...] = ()
    place: tuple[Place, ...] = ()
    count: int = 0

    @property
    def phrases(self) -> tuple[Phrase[T], ...]:
        return (self.owner, *self.parts) if self.owner.words else self.parts

    @property
    def words(self) -> tuple[T, ...]:
        return tuple(word for phrase in self.phrases for word in phrase.words)

    @property
    def nouns(self) -> tuple[T, ...]:
        """The words that say where the subject is: its owner's nouns, or without an owner its parts'."""
        return self.owner.nouns or tuple(noun for part in self.parts for noun in part.nouns)

    @property
    def label(self) -> str:
        """As a line of the groups text, without its escapes."""
        parts = "; ".join(part.label for part in self.parts)
        marks = [f"@{mark}" for mark in (*self.place, self.count) if mark]
        return " ".join([f"{self.owner.label}: {parts}" if parts else self.owner.label, *marks])

    def map[U](self, convert: Callable[[T], Iterable[U]]) -> "Subject[U]":
        return Subject(self.owner.map(convert), tuple(part.map(convert) for part in self.parts), self.place, self.count)


@dataclass(frozen=True)
class Scene[T]:
    """`note` tells the user what was left out, or why there is nothing to guide."""

    subjects: tuple[Subject[T], ...] = ()
    note: str = ""

    @property
    def words(self) -> tuple[T, ...]:
        """Each once, subject by subject."""
        return tuple(dict.fromkeys(word for subject in self.subjects for word in subject.words))

    @property
    def has_places(self) -> bool:
        return any(subject.place for subject in self.subjects)

    @property
    def has_sides(self) -> bool:
        return any(place != "centre" for subject in self.subjects for place in subject.place)

    @property
    def has_counts(self) -> bool:
        return any(subject.count > 1 for subject in self.subjects)

    @property
    def has_parts_to_bind(self) -> bool:
        """Whether a word that describes one part could land on another."""
        parts = [part for subject in self.subjects for part in subject.parts]
        return len(parts) > 1 and any(part.attributes for part in parts)

    @property
    def can_be_guided(self) -> bool:
        """A lone subject's parts are not enough: nudging them in a whole picture adds things, and mends little."""
        return len(self.subjects) > 1 or self.has_places or self.has_counts

    def map[U](self, convert: Callable[[T], Iterable[U]]) -> "Scene[U]":
        """The scene with each word replaced by all that `convert` gives for it."""
        return Scene(tuple(subject.map(convert) for subject in self.subjects), self.note)

    def numbered(self) -> "Scene[int]":
        """The scene with each word replaced by its index in `words`, which is the order of its maps."""
        index = {word: at for at, word in enumerate(self.words)}
        return self.map(lambda word: [index[word]])


def plain_scene[T](groups: Iterable[Sequence[T]]) -> Scene[T]:
    """A subject for each group of words, named by its last."""
    phrases = (Phrase(f"group {n}", tuple(group), tuple(group[-1:])) for n, group in enumerate(groups, 1))
    return Scene(tuple(map(Subject, phrases)))
