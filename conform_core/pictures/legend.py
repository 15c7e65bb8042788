"""What each of a scene's maps stands for."""

from typing import Any, NamedTuple

from ..scene import Place, Scene

Box = tuple[float, float, float, float]  # left, top, right and bottom, as shares of the picture


class Entry(NamedTuple):
    subject: int
    label: str
    is_part: bool
    box: Box | None  # where the subject was asked to be


def box_of(place: tuple[Place, ...]) -> Box | None:
    def span(start: Place, end: Place) -> tuple[float, float]:
        spans = {start: (0, 0.5), end: (0.5, 1), "centre": (0.25, 0.75)}
        return next((spans[word] for word in spans if word in place), (0, 1))

    (left, right), (top, bottom) = span("left", "right"), span("top", "bottom")
    return (left, top, right, bottom) if place else None


def legend(scene: Scene[Any]) -> list[Entry]:
    """An entry per phrase, in the order of a trace's maps."""
    entries = []
    for number, subject in enumerate(scene.subjects):
        for phrase in subject.phrases:
            is_part = phrase is not subject.owner
            count = f" @{subject.count}" if subject.count and not is_part else ""
            entries.append(Entry(number, phrase.label + count, is_part, box_of(subject.place)))
    return entries
