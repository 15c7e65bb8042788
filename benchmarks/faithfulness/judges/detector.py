"""Presence, counts, positions and colours from an object detector, in the manner of GenEval."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from PIL.Image import Image

from ..english import basic_colour
from ..records import Case, Measure
from .answers import BLIP_VQA, ask, colour_question
from .coco import coco_class
from .places import Box, are_in_place
from .pretrained import load

DETR = "facebook/detr-resnet-50"
# Counting asks for more confidence, since a doubtful box is often a second one around the same thing.
PRESENT, COUNTED = 0.7, 0.9
SMALLEST_CROP = 4  # below this, the image processor takes a side for the colour channels


class Detection(NamedTuple):
    label: str
    confidence: float
    box: Box


class Wanted(NamedTuple):
    label: str
    colour: str | None
    exactly: int | None
    place: tuple[str, ...]


class DetectorJudge:
    name = "detector"
    measures: tuple[Measure, ...] = (
        Measure("all detected", "The detector finds every subject that it has a class for."),
        Measure("counts right", "The detector finds exactly the numbers asked for.", decides=True),
        Measure("positions right", "Each placed subject is detected, and clearly on its side.", decides=True),
        Measure("colours right", "Each coloured subject is detected, and its box is named that colour."),
        Measure(
            "colour share", "The share of coloured subjects that are detected and named their colour.", binary=False
        ),
    )

    def __init__(self, model: str = DETR, colour_model: str = BLIP_VQA) -> None:
        self.model, self.colour_model = model, colour_model

    def score(self, pictures: Sequence[Image], case: Case) -> list[dict[str, float]]:
        wanted = [
            Wanted(label, basic_colour(subject.attributes), subject.count, subject.place)
            for owner in case.subjects
            for subject in (owner, *owner.parts)
            # "No red cars" says nothing of how many cars there are.
            if (label := coco_class(subject)) and not (subject.count == 0 and subject.attributes)
        ]
        if not wanted:
            return [{} for _ in pictures]
        return [self._measure(*each, wanted) for each in zip(pictures, self._detect(pictures), strict=True)]

    def _detect(self, pictures: Sequence[Image]) -> Iterator[list[Detection]]:
        detr = load("DetrForObjectDetection", self.model)
        for batch in detr.batches(pictures):
            sizes = [pictures[0].size[::-1]] * len(batch.pixel_values)
            for result in detr.processor.post_process_object_detection(detr.model(**batch), PRESENT, sizes):
                rows = zip(*(result[key].tolist() for key in ("scores", "labels", "boxes")), strict=True)
                names = detr.model.config.id2label
                yield [Detection(names[label], score, box) for score, label, box in sorted(rows, reverse=True)]

    def _measure(self, picture: Image, found: list[Detection], wanted: list[Wanted]) -> dict[str, float]:
        scores = {}
        # "A man and a woman" are two of one class.
        if present := Counter(each.label for each in wanted if each.exactly != 0):
            scores["all detected"] = float(present <= Counter(detection.label for detection in found))
        uncounted = {each.label for each in wanted if each.exactly is None}
        if exact := {each.label for each in wanted} - uncounted:
            asked = Counter(each.label for each in wanted if each.label in exact for _ in range(each.exactly or 0))
            seen = Counter(each.label for each in found if each.label in exact and each.confidence > COUNTED)
            scores["counts right"] = float(seen == asked)
        if placed := [each for each in wanted if each.place]:
            # Each subject is the surest boxes of its class that an earlier one has not taken.
            boxes = {each.label: iter([one.box for one in found if one.label == each.label]) for each in placed}
            taken = [(each.place, next(boxes[each.label], None)) for each in placed for _ in range(each.exactly or 1)]
            scores["positions right"] = float(are_in_place(taken, picture.size))
        if coloured := Counter(
            (each.label, each.colour) for each in wanted if each.colour for _ in range(each.exactly or 1)
        ):
            right = [self._has(picture, found, *kind, needed) for kind, needed in coloured.items()]
            scores |= {"colours right": float(all(right)), "colour share": sum(right) / len(right)}
        return scores

    def _has(self, picture: Image, found: list[Detection], label: str, colour: str, needed: int) -> bool:
        question = colour_question(label, colour)
        crops = [_crop(picture, detection.box) for detection in found if detection.label == label]
        return sum(answers[question].is_right for answers in ask(self.colour_model, crops, [question])) >= needed


def _crop(picture: Image, box: Box) -> Image:
    left, top, right, bottom = (round(min(max(at, 0), side)) for at, side in zip(box, 2 * picture.size, strict=True))
    return picture.crop((left, top, max(right, left + SMALLEST_CROP), max(bottom, top + SMALLEST_CROP)))
