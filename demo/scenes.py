"""The toy world: up to three coloured 6 x 6 shapes on a black 16 x 16 canvas, and their captions."""

import itertools
import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

CANVAS = 16
SIDE = 6
COLOURS = {
    "red": (1, 0, 0),
    "green": (0, 1, 0),
    "blue": (0, 0, 1),
    "yellow": (1, 1, 0),
    "purple": (1, 0, 1),
    "white": (1, 1, 1),
}
SHAPES = {
    name: np.array([[pixel == "#" for pixel in row] for row in rows.split()])
    for name, rows in {
        "square": "###### ###### ###### ###### ###### ######",
        "circle": ".####. ##..## #....# #....# ##..## .####.",
        "triangle": "..##.. ..##.. .####. .####. ###### ######",
        "cross": "..##.. ..##.. ###### ###### ..##.. ..##..",
    }.items()
}


class Thing(NamedTuple):
    colour: str
    shape: str


class Placed(NamedTuple):
    thing: Thing
    top: int
    left: int

    @property
    def box(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + SIDE), slice(self.left, self.left + SIDE)


THINGS = [Thing(colour, shape) for colour in COLOURS for shape in SHAPES]


def random_scene(rng: random.Random) -> list[Placed]:
    """One, two or three things (55, 40 and 5%) that do not touch."""
    count = rng.choices([1, 2, 3], [55, 40, 5])[0]
    free = CANVAS - SIDE + 1
    while True:
        corners = [divmod(rng.randrange(free * free), free) for _ in range(count)]
        if all(max(abs(a[0] - b[0]), abs(a[1] - b[1])) > SIDE for a, b in itertools.combinations(corners, 2)):
            return [Placed(rng.choice(THINGS), *corner) for corner in corners]


def render(scene: Sequence[Placed]) -> NDArray[np.float32]:
    """The scene as (height, width, RGB) in 0..1."""
    picture = np.zeros((CANVAS, CANVAS, 3), np.float32)
    for placed in scene:
        picture[placed.box][SHAPES[placed.thing.shape]] = COLOURS[placed.thing.colour]
    return picture


def random_mentions(scene: Sequence[Placed], rng: random.Random, two_object_share: float) -> list[Thing]:
    """What a caption says of the scene's first things: never false, often incomplete."""
    if rng.random() < 0.1:
        return []
    # 0.9 of captions are not empty, and 0.45 of scenes have a second thing to name.
    count = 2 if rng.random() < two_object_share / (0.9 * 0.45) else 1
    return [p.thing._replace(colour="") if rng.random() < 0.3 else p.thing for p in scene[:count]]


def caption(things: Sequence[Thing]) -> str:
    return " and ".join(" ".join(filter(None, ("a", *thing))) for thing in things)


def prompt_pairs(split: str) -> list[tuple[Thing, Thing]]:
    """Pairs of different colours and shapes: 60 to `tune` on, and 120 others to `report`."""
    pairs = [(a, b) for a, b in itertools.combinations(THINGS, 2) if a.colour != b.colour and a.shape != b.shape]
    rng = random.Random(0)
    rng.shuffle(pairs)
    pairs = [(a, b) if rng.random() < 0.5 else (b, a) for a, b in pairs]
    return {"tune": pairs[:60], "report": pairs[60:]}[split]
