"""The toy world: one to four animals in caps and coats, their latents and their captions."""

import random
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

KINDS = ("cat", "dog", "fox", "bear", "rabbit", "pig")
COLOURS = ("red", "green", "blue", "yellow", "purple", "white")
NUMBERS = {2: "two", 3: "three", 4: "four"}
GRID = 8  # cells along a side
ROWS, HALVES = 3, 2  # an animal's cells: cap, face and coat, each cut down the middle
# A cell's channels: its row, its half, its colour and its animal's kind. Detail lives in the VAE, as in real models.
ROW, HALF, COLOUR, KIND = slice(0, 3), 3, slice(4, 10), slice(10, 16)
CHANNELS = 16
AMPLITUDE = 4.0


class Animal(NamedTuple):
    """A part that a caption leaves open is an empty string."""

    kind: str
    cap: str = ""
    coat: str = ""


class Figure(NamedTuple):
    animal: Animal
    top: int
    left: int


class Request(NamedTuple):
    """What a caption asks for. `side` is where the first animal stands from the second."""

    animals: tuple[Animal, ...] = ()
    side: str = ""

    @property
    def is_count(self) -> bool:
        return len(self.animals) > 1 and len(set(self.animals)) == 1

    @property
    def caption(self) -> str:
        if self.is_count:
            kind = self.animals[0].kind
            return f"{NUMBERS[len(self.animals)]} {kind}{'es' if kind.endswith('x') else 's'}"
        return (f" to the {self.side} of " if self.side else " and ").join(map(describe, self.animals))

    def has_side(self, first: Figure, second: Figure) -> bool:
        gap = second.left - first.left
        return {"": True, "left": gap >= HALVES, "right": -gap >= HALVES}[self.side]


def describe(animal: Animal) -> str:
    parts = [f"a {colour} {part}" for part, colour in (("cap", animal.cap), ("coat", animal.coat)) if colour]
    return f"a {animal.kind} with {' and '.join(parts)}" if parts else f"a {animal.kind}"


def cell_code(row: int, half: int, colour: str, kind: str) -> Tensor:
    code = torch.zeros(CHANNELS)
    code[ROW][row], code[HALF], code[KIND][KINDS.index(kind)] = 1, 2 * half - 1, 1
    if colour:
        code[COLOUR][COLOURS.index(colour)] = 1
    return AMPLITUDE * code


def figure_code(animal: Animal) -> Tensor:
    """(channel, row, half)"""
    colours = animal.cap, "", animal.coat
    cells = [cell_code(row, half, colours[row], animal.kind) for row in range(ROWS) for half in range(HALVES)]
    return torch.stack(cells, 1).unflatten(1, (ROWS, HALVES))


CODES = {
    animal: figure_code(animal)
    for animal in (Animal(kind, cap, coat) for kind in KINDS for cap in COLOURS for coat in COLOURS)
}


def latent_of(figures: Sequence[Figure]) -> Tensor:
    latent = torch.zeros(CHANNELS, GRID, GRID)
    for animal, top, left in figures:
        latent[:, top : top + ROWS, left : left + HALVES] = CODES[animal]
    return latent


def random_request(rng: random.Random) -> Request:
    def dressed(count: int, most_parts: int) -> tuple[Animal, ...]:
        return tuple(
            Animal(kind, **{p: rng.choice(COLOURS) for p in rng.sample(("cap", "coat"), rng.randint(0, most_parts))})
            for kind in rng.sample(KINDS, count)
        )

    match rng.choices(("one", "two", "three", "side", "count", "empty"), (42, 34, 5, 5, 6, 8))[0]:
        case "one":
            return Request(dressed(1, 2))
        case "two":
            return Request(dressed(2, 1))
        case "three":
            return Request(dressed(3, 0))
        case "side":
            return Request(dressed(2, 1), rng.choice(("left", "right")))
        case "count":
            return Request(dressed(1, 0) * rng.choice(list(NUMBERS)))
    return Request()


def random_figures(request: Request, rng: random.Random) -> list[Figure]:
    """A picture of which the caption is true. One in ten also holds an animal that the caption leaves out."""
    unnamed = [kind for kind in KINDS if all(kind != animal.kind for animal in request.animals)]
    extras = int(rng.random() < 0.1 and len(request.animals) < 4) if request.animals else rng.choice((1, 1, 2, 2, 3))
    animals = [
        Animal(kind, cap or rng.choice(COLOURS), coat or rng.choice(COLOURS))
        for kind, cap, coat in (*request.animals, *map(Animal, rng.choices(unnamed, k=extras)))
    ]
    while True:
        figures = [Figure(a, rng.randint(0, GRID - ROWS), rng.randint(0, GRID - HALVES)) for a in animals]
        apart = all(
            abs(a.top - b.top) >= ROWS or abs(a.left - b.left) >= HALVES
            for index, a in enumerate(figures)
            for b in figures[:index]
        )
        if apart and (not request.side or request.has_side(*figures[:2])):
            return figures
