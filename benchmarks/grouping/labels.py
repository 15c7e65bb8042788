"""Scores a scene against labels that say what a prompt really holds.

Labels list the prompt's visible things, with / between them: `!mira girl: silver_hair dress + hands @left / bench`.

    names: parts + more    Words for the thing, the parts that it must get, and those that it may
    @left @3               The places and the count that the writer asked for
    !, ~, ?                Before a character, a group of the characters, and parts whose owner is not said
    silver_hair, girl*_on  The last word, or the starred one, wherever these words stand in a row
"""

from dataclasses import dataclass

from conform_core.groups import Word, prompt_words
from conform_core.scene import Phrase, Scene, Subject


@dataclass(frozen=True, eq=False)
class Label:
    """Words are given by where they end in the prompt."""

    sign: str
    names: frozenset[int]
    needed: tuple[frozenset[int], ...]
    parts: frozenset[int]
    marks: frozenset[str]


@dataclass(frozen=True)
class Verdict:
    """`is_owned_right` is None unless the prompt gives parts to two characters or more."""

    harms: tuple[str, ...]
    unasked: tuple[str, ...]
    is_owned_right: bool | None


def read_labels(prompt: str, text: str) -> list[Label]:
    words = prompt_words(prompt)
    keys = [word.key for word in words]

    def find(pattern: str) -> frozenset[int]:
        row = pattern.replace("*", "").split("_")
        head = pattern.partition("*")[0].count("_")
        return frozenset(words[at + head].end for at in range(len(keys)) if keys[at : at + len(row)] == row)

    labels = []
    for entry in filter(None, map(str.strip, text.split("/"))):
        body, *marks = (piece.strip() for piece in entry.lstrip("!~?").split("@"))
        names, _, parts = body.partition(":")
        needed, _, allowed = parts.partition("+")
        every = (frozenset().union(*map(find, patterns.split())) for patterns in (names, f"{needed} {allowed}"))
        labels.append(Label(entry[0], next(every), tuple(map(find, needed.split())), next(every), frozenset(marks)))
    return labels


def judge(scene: Scene[Word], labels: list[Label]) -> Verdict:
    found = [(subject, _label_of(subject, labels)) for subject in scene.subjects]
    named = [label for _, label in found]
    characters = [label for label in labels if label.sign == "!"]
    has_group = any(label and label.sign == "~" for label in named)
    harms, unasked, misowned = [], [], False
    for subject, label in found:
        others = [other for other in named if other and other is not label]
        if label is None:
            is_part = any(_ends(subject.owner) & other.parts for other in labels)
            harms.append(f"{'a part as a subject' if is_part else 'no thing'}: {subject.owner.label}")
        elif named.count(label) > 1 or (label.sign == "!" and has_group):
            harms.append(f"twice: {subject.owner.label}")
        for part in subject.parts:
            if not any(_ends(part) & (each.parts | each.names) for each in labels):
                harms.append(f"no thing: {part.label}")
            elif label and not _ends(part) & label.parts:
                misowned |= label.sign == "!" and any(_ends(part) & each.parts for each in labels)
                harms += [
                    f"a character as a part: {part.label}" for c in characters if _ends(part) & c.names - label.names
                ]
                harms += [f"twice: {part.label}" for other in others if _ends(part) & other.names]
        asked = label.marks if label else frozenset()
        unasked += [f"{subject.owner.label} @{m}" for m in (*subject.place, subject.count) if m and str(m) not in asked]
    lost = [label for label in characters if label not in named]
    harms += ["a character lost"] * bool(lost and not has_group)

    def has_half(subject: Subject[Word], label: Label) -> bool:
        return 2 * sum(any(_ends(part) & ends for part in subject.parts) for ends in label.needed) >= len(label.needed)

    is_complete = not lost and all(
        has_half(subject, label) for subject, label in found if label in characters and label
    )
    is_owned_right = is_complete and not misowned if sum(bool(c.needed) for c in characters) > 1 else None
    return Verdict(tuple(harms) if scene.can_be_guided else (), tuple(unasked), is_owned_right)


def _ends(phrase: Phrase[Word]) -> set[int]:
    return {word.end for word in phrase.nouns}


def _label_of(subject: Subject[Word], labels: list[Label]) -> Label | None:
    """The thing that its owner names. A character comes before the group, and an unnamed owner goes by its parts."""
    if not subject.owner.words:
        return max(
            labels, key=lambda label: sum(bool(_ends(part) & label.parts) for part in subject.parts), default=None
        )
    named = [label for label in labels if _ends(subject.owner) & label.names]
    return min(named, key=lambda label: label.sign != "!", default=None)
