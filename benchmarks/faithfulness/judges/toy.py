"""The exact judge of the toys' pictures."""

from collections.abc import Sequence

import numpy as np
from PIL.Image import Image

from ..records import BenchmarkError, Case, Measure


class ToyJudge:
    name = "toy"
    measures: tuple[Measure, ...] = (
        Measure(
            "success",
            "Each animal asked for is there in its colours, on its side and in its number. "
            "One counts only if it is whole: a cap, a face and a coat, both halves, all of one kind.",
        ),
        Measure("exact", "A success, with no other animal and no stray tile."),
        Measure("malformed", "The picture is empty, or has a tile that belongs to no whole animal."),
        Measure("in place", "A success, leaving colours aside."),
    )

    def score(self, pictures: Sequence[Image], case: Case) -> list[dict[str, float]]:
        from demo.judge import judge

        assert case.request
        if wrong := [picture.size for picture in pictures if picture.size not in ((64, 64), (512, 512))]:
            raise BenchmarkError(f"It reads pictures of 512 x 512, not {wrong[0][0]} x {wrong[0][1]}.")
        verdicts = (judge(np.asarray(picture, np.float32) / np.float32(255), case.request) for picture in pictures)
        return [{name.replace("_", " "): float(value) for name, value in each._asdict().items()} for each in verdicts]
