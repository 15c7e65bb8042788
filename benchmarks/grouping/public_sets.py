"""Public prompt sets that come with their own truth."""

import csv
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_SIDES = {
    "left of": ("left", "right"),
    "right of": ("right", "left"),
    "above": ("top", "bottom"),
    "below": ("bottom", "top"),
}


class Thing(NamedTuple):
    """A `number` of 1 is no count."""

    name: str
    place: str = ""
    number: int = 1


class Case(NamedTuple):
    kind: str
    prompt: str
    things: list[Thing]


def geneval(path: Path) -> Iterator[Case]:
    for row in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
        included = row["include"]
        places = _SIDES[included[-1]["position"][0]][::-1] if row["tag"] == "position" else ("", "")
        names = (" ".join(filter(None, (each.get("color"), each["class"]))) for each in included)
        things = [Thing(name, place, each["count"]) for name, place, each in zip(names, places, included, strict=False)]
        yield Case(row["tag"], row["prompt"], things)


def attend_and_excite(path: Path) -> Iterator[Case]:
    for kind, prompts in json.loads(path.read_text(encoding="utf-8")).items():
        for prompt in prompts:
            names = re.split(r" (?:and|with) ", prompt)
            yield Case(
                kind + " with" * (" with " in prompt), prompt, [Thing(re.sub("^an? ", "", name)) for name in names]
            )


def geckonum(path: Path) -> Iterator[Case]:
    """The prompts that only count things, with or without colours."""
    for row in csv.DictReader(path.read_text(encoding="utf-8").splitlines()):
        if re.match(r"numeric|\d-additive|attribute-color", row["prompt_type"]):
            entities = (entity.strip().split(":") for entity in row["entities"].split(","))
            yield Case(row["prompt_type"], row["prompt"], [Thing(name, "", int(count)) for name, count in entities])
