"""The kinds of prompt that the toys are tested on."""

import itertools
import random

from .world import COLOURS, KINDS, NUMBERS, Animal, Request

PAIRS = list(itertools.permutations(KINDS, 2))
COLOUR_PAIRS = list(itertools.permutations(COLOURS, 2))
SIDES = ("left", "right")

ROWS = {
    "two-animals": [Request((Animal(a), Animal(b))) for a, b in PAIRS],
    "two-caps": [Request((Animal(a, cap=c), Animal(b, cap=d))) for a, b in PAIRS for c, d in COLOUR_PAIRS],
    "cap-and-coat": [Request((Animal(a, cap=c), Animal(b, coat=d))) for a, b in PAIRS for c, d in COLOUR_PAIRS],
    "one-animal": [Request((Animal(a, c, d),)) for a in KINDS for c, d in COLOUR_PAIRS],
    "sides": [Request((Animal(a), Animal(b)), side) for a, b in PAIRS for side in SIDES],
    "sides-and-caps": [
        Request((Animal(a, cap=c), Animal(b, cap=d)), side) for a, b in PAIRS for c, d in COLOUR_PAIRS for side in SIDES
    ],
    "counts": [Request((Animal(a),) * count) for a in KINDS for count in NUMBERS],
}


def requests(row: str, split: str) -> list[Request]:
    """In a fixed random order: a third of a row to `tune` on, and the rest to `report`."""
    shuffled = random.Random(0).sample(ROWS[row], len(ROWS[row]))
    return {"tune": shuffled[: len(shuffled) // 3], "report": shuffled[len(shuffled) // 3 :]}[split]
