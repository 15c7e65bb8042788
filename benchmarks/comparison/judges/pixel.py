"""The exact judge of the demo model's pictures."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from demo.judge import judge
from demo.scenes import CANVAS, COLOURS, SHAPES, Thing

from ..records import Case, ComparisonError, Measure


class PixelJudge:
    name = "pixel"
    measures: tuple[Measure, ...] = (
        Measure("success", "Every shape asked for is there, in its colour.", binary=True),
        Measure("exact", "Every shape asked for is there, in its colour, and nothing else is.", binary=True),
        Measure(
            "malformed", "The picture is empty or has a blob of no known shape.", binary=True, higher_is_better=False
        ),
    )

    def score(self, pictures: Sequence[Image], case: Case) -> list[dict[str, float]]:
        asked = _things(case)
        verdicts = (judge(_canvas(picture), asked) for picture in pictures)
        return [{name: float(value) for name, value in verdict._asdict().items()} for verdict in verdicts]


def _things(case: Case) -> list[Thing]:
    things = [Thing(" ".join(subject.attributes), subject.noun) for subject in case.subjects]
    counts = [1 if subject.count is None else subject.count for subject in case.subjects]
    if not things or 0 in counts or any(thing.colour not in COLOURS or thing.shape not in SHAPES for thing in things):
        raise ComparisonError(
            f'The pixel judge cannot read "{case.text}": each subject must be one colour ({", ".join(COLOURS)}) '
            f"and one shape ({', '.join(SHAPES)}). Use the demo prompts, or another judge."
        )
    return [thing for thing, count in zip(things, counts, strict=True) for _ in range(count)]


def _canvas(picture: Image) -> NDArray[np.float32]:
    if picture.width != picture.height or picture.width % CANVAS:
        raise ComparisonError(
            f"The pixel judge reads squares of {CANVAS} pixels or a multiple, not {picture.width} x {picture.height}. "
            "Use the demo model, or another judge."
        )
    return np.asarray(picture.convert("RGB").reduce(picture.width // CANVAS), np.float32) / np.float32(255)
