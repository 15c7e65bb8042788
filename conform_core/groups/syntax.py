"""Parses a groups text: `owner: part; part @place @count`, one subject a line."""

import re
from dataclasses import dataclass

from ..scene import Place
from .words import GroupsError, prompt_words, without_markup

NO_GROUPS = "none"
MAX_GROUP_WORDS = 256
COUNTS = range(2, 6)

PLACES: dict[str, Place] = {
    **{"top": "top", "bottom": "bottom", "left": "left", "right": "right"},
    **dict.fromkeys(("centre", "center", "middle"), "centre"),
}
_FULL_WIDTH = str.maketrans("\uff03\uff5c\uff0c\uff1b\uff1a\uff0a\uff20\u3001\u200b", "#|,;:*@, ")
_HEX_SIGN = re.compile(r"#(?=[0-9a-fA-F]{6}\b)")
_NUMBERED = re.compile(r"([^#]*)#(\d{1,5})\W*")
_MARK = re.compile(r"@ ?([\w-]*)")


@dataclass(frozen=True)
class Choice:
    """One spelling that a term accepts, and the occurrence that `#n` forces."""

    text: str
    keys: tuple[str, ...]
    occurrence: int | None


Term = tuple[Choice, ...]


@dataclass(frozen=True)
class Pattern:
    """An owner or a part, as typed. A `starred` one also takes whatever describes its nouns."""

    terms: tuple[Term, ...]
    starred: bool


@dataclass(frozen=True)
class Line:
    number: int
    owner: Pattern
    parts: tuple[Pattern, ...]
    place: tuple[Place, ...]
    count: int


def parse_groups(groups: str) -> list[Line]:
    """The lines that name any words."""
    if [word.key for word in prompt_words(groups)] == [NO_GROUPS]:
        return []
    lines: list[Line] = []
    size = 0
    for number, text in enumerate(groups.translate(_FULL_WIDTH).splitlines(), 1):
        if ("@" in text or prompt_words(text)) and (line := _parse_line(text, number)):
            lines.append(line)
            size += sum(len(c.keys) for pattern in (line.owner, *line.parts) for term in pattern.terms for c in term)
            check_size(size, number)
    return lines


def check_size(words: int, line: int | None = None) -> None:
    if words > MAX_GROUP_WORDS:
        raise GroupsError(f"The groups name too many words: the limit is {MAX_GROUP_WORDS}. Keep the main ones.", line)


def ordered_place(places: set[Place]) -> tuple[Place, ...] | None:
    """As English says it, top before left. None if they cannot all hold."""
    if len(places) > 2 or places in ({"left", "right"}, {"top", "bottom"}):
        return None
    return tuple(place for place in dict.fromkeys(PLACES.values()) if place in places)


def _parse_line(text: str, number: int) -> Line | None:
    text = " ".join(_HEX_SIGN.sub(" ", without_markup(text)).split())
    marks = _MARK.findall(text)
    head, _, tail = re.sub(r" ?([|#]) ?", r"\1", _MARK.sub(" ", text)).partition(":")
    if ":" in tail:
        raise GroupsError("it has two colons. Write one owner a line, as in: mira: silver hair; red dress", number)
    owner = _parse_pattern(head, number)
    parts = tuple(part for text in tail.split(";") if text.strip() and (part := _parse_pattern(text, number)).terms)
    if not (owner.terms or parts):
        if marks:
            raise GroupsError(f'"@{marks[0]}" has no subject. Put it on its subject\'s line.', number, f"@{marks[0]}")
        return None
    return Line(number, owner, parts, *_parse_marks(marks, number))


def _parse_marks(marks: list[str], line: int) -> tuple[tuple[Place, ...], int]:
    places: set[Place] = set()
    counts: set[int] = set()
    for mark in marks:
        for name in re.split("[-_]", mark.lower()):
            if name.isdecimal() and len(name) < 6:
                counts.add(int(name))
            elif name in PLACES:
                places.add(PLACES[name])
            else:
                remedy = "Write @left, @right, @top, @bottom, @centre, or a number as in @3."
                raise GroupsError(f'"@{mark}" is no place or count. {remedy}', line, f"@{mark}")
    place = ordered_place(places)
    if place is None or len(counts) > 1:
        typed = " ".join(f"@{mark}" for mark in marks)
        raise GroupsError(f'"{typed}" cannot all hold. Keep one count and one place, such as @top @left.', line)
    return place, max(counts, default=0)


def _parse_pattern(text: str, line: int) -> Pattern:
    terms = (
        tuple(choice for spelling in written.split("|") if spelling and (choice := _parse_choice(spelling, line)).keys)
        for written in re.split(r"[ ,;*]+", text)
    )
    return Pattern(tuple(filter(None, terms)), "*" in text)


def _parse_choice(text: str, line: int) -> Choice:
    numbered = _NUMBERED.fullmatch(text)
    keys = tuple(word.key for word in prompt_words(numbered[1] if numbered else text))
    if "#" in text and not (numbered and keys and int(numbered[2])):
        raise GroupsError(f'"{text}" needs a word before # and a number from 1 after it, as in red#2.', line, text)
    return Choice(text, keys, int(numbered[2]) if numbered else None)
