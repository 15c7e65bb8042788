"""What passes between the parts of a comparison: prompts, judges and results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

PLAIN = "plain"  # the arm that every other is paired with

Grid = NDArray[np.float64]  # (prompt, seed), NaN where there is no value


class ComparisonError(Exception):
    """Input that cannot be used. The message names the cause and the remedy."""


@dataclass(frozen=True)
class Subject:
    phrase: str  # as the prompt has it, with its article or number: "two red apples"
    noun: str  # singular: "apple"
    attributes: tuple[str, ...] = ()
    count: int | None = None  # only where the prompt asks for an exact number


@dataclass(frozen=True)
class Case:
    text: str
    subjects: tuple[Subject, ...]
    prompt_set: str
    groups: str = ""  # for CONFORM Token Groups; empty is automatic


@dataclass(frozen=True)
class Measure:
    name: str
    meaning: str  # one sentence for the report
    binary: bool = False  # 0 or 1 for each picture, so that pictures are fixed or spoiled
    weak: bool = False
    higher_is_better: bool = True


class Judge(Protocol):
    """Cheap to make: weights load at the first `score`."""

    name: str
    measures: tuple[Measure, ...]

    def score(self, pictures: Sequence[Image], case: Case) -> list[dict[str, float]]:
        """Per picture, a value by measure name, without the measures that do not apply to `case`."""


@dataclass(frozen=True)
class Outcome:
    """One arm's pictures, measured."""

    meaning: str
    scores: dict[str, Grid]  # by measure name
    seconds: Grid  # per picture
    time_ratio: Grid  # against the plain picture, where one server drew both
    drift: Grid  # RMS difference from the plain picture, with pixels from 0 to 1
    guided: bool  # it takes gradients, so it is also set against re-rolling for equal time


@dataclass(frozen=True)
class Results:
    title: str
    facts: dict[str, str]  # how it was run: model, devices, sampler
    notes: tuple[str, ...]  # what was left out or could not run
    cases: tuple[Case, ...]
    seeds: int
    measures: tuple[Measure, ...]  # the first is the headline
    arms: dict[str, Outcome]  # PLAIN comes first
    picture: Callable[[str, int, int], Image]  # from an arm, a prompt's index and a seed's
