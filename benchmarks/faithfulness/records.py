"""What passes between the benchmark's parts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from PIL.Image import Image

from demo.world import Request


class BenchmarkError(Exception):
    """Input that cannot be used. The message names the cause and the remedy."""


@dataclass(frozen=True)
class Subject:
    phrase: str  # as the prompt has it, with its article or number: "two red apples"
    noun: str  # singular: "apple"
    attributes: tuple[str, ...] = ()
    count: int | None = None  # only where the prompt asks for an exact number
    place: tuple[str, ...] = ()  # as in a scene: "A to the left of B" puts A left and B right
    parts: tuple["Subject", ...] = ()


@dataclass(frozen=True)
class Case:
    text: str
    subjects: tuple[Subject, ...]
    tag: str = ""  # its kind, in a file that has several
    groups: str = ""  # for CONFORM Token Groups; empty is automatic
    request: Request | None = None  # in the toys' world


@dataclass(frozen=True)
class Measure:
    name: str
    meaning: str  # one sentence for the report
    binary: bool = True  # 0 or 1 for each picture, so that pictures are fixed or spoiled
    decides: bool = False  # it is the headline of any set whose every prompt it applies to


class Judge(Protocol):
    """Cheap to make: weights load at the first `score`."""

    name: str
    measures: tuple[Measure, ...]

    def score(self, pictures: Sequence[Image], case: Case) -> list[dict[str, float]]:
        """Per picture, a value by measure name, without the measures that do not apply to `case`."""
