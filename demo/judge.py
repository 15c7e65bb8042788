"""Reads a toy picture tile by tile, and says whether it shows what was asked."""

import itertools
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from .sprites import CELLS, EMPTY, Sprites
from .world import GRID, HALVES, ROWS, Animal, Figure, Request

SPRITES = Sprites()
SHAPE = list(itertools.product(range(ROWS), range(HALVES)))


class Verdict(NamedTuple):
    success: bool  # each animal asked for is there whole, in its colours, on its side and in its number
    exact: bool  # and nothing else is
    malformed: bool  # the picture is empty, or has a tile that belongs to no whole animal
    in_place: bool  # success, leaving colours aside


def whole_figures(tiles: NDArray[np.int64]) -> list[Figure]:
    figures = []
    for top, left in itertools.product(range(GRID - ROWS + 1), range(GRID - HALVES + 1)):
        block = tiles[top : top + ROWS, left : left + HALVES]
        cells = [CELLS[tile] for tile in block.flat if tile < EMPTY]
        if [cell[:2] for cell in cells] == SHAPE and len({cell.kind for cell in cells}) == 1:
            cap, coat = (a.colour if a.colour == b.colour else "mixed" for a, b in (cells[:2], cells[-2:]))
            figures.append(Figure(Animal(cells[0].kind, cap, coat), top, left))
    return figures


def shows(figures: list[Figure], request: Request) -> bool:
    matches = [
        [figure for figure in figures if all(asked in ("", seen) for asked, seen in zip(a, figure.animal, strict=True))]
        for a in request.animals
    ]
    if request.is_count:
        return len(matches[0]) == len(matches)
    return any(not request.side or request.has_side(*chosen) for chosen in itertools.product(*matches))


def judge(picture: NDArray[np.float32], request: Request) -> Verdict:
    """`picture` is (height, width, RGB) from 0 to 1, of the trained grid at any zoom."""
    pixels = torch.from_numpy(picture).float().movedim(-1, 0)[None] * 2 - 1
    tiles = SPRITES.read(pixels, len(picture) // GRID)[0].numpy()
    figures = whole_figures(tiles)
    malformed = not figures or int((tiles != EMPTY).sum()) > len(SHAPE) * len(figures)
    success = shows(figures, request)
    in_place = shows(figures, request._replace(animals=tuple(Animal(a.kind) for a in request.animals)))
    return Verdict(success, success and not malformed and len(figures) == len(request.animals), malformed, in_place)
