"""Whether boxes lie where a prompt put them, by GenEval's rule (Ghosh, Hajishirzi and Schmidt 2023)."""

from collections.abc import Sequence

import numpy as np

Box = Sequence[float]  # left, top, right and bottom, in pixels
DIRECTIONS = {"left": (-1, 0), "right": (1, 0), "top": (0, -1), "bottom": (0, 1)}
OPPOSITE = {"left": "right", "right": "left", "top": "bottom", "bottom": "top"}
MARGIN = 0.1  # of the two boxes' sizes


def lies_towards(place: str, box: Box, other: Box) -> bool:
    """More than half the distance between the centres must run that way, after a margin for the boxes' sizes."""
    corners = np.reshape([box, other], (2, 2, 2))
    offset = corners[0].mean(0) - corners[1].mean(0)
    sizes = (corners[:, 1] - corners[:, 0]).sum(0)
    direction = np.array(DIRECTIONS[place])
    return bool(offset @ direction - MARGIN * sizes @ abs(direction) > np.linalg.norm(offset) / 2)


def are_in_place(placed: Sequence[tuple[Sequence[str], Box | None]], size: tuple[int, int]) -> bool:
    """A place is judged against the subjects in the opposite one, or else by its part of the picture."""
    found = [(places, box) for places, box in placed if box]

    def is_at(place: str, box: Box) -> bool:
        if others := [other for places, other in found if OPPOSITE.get(place) in places]:
            return all(lies_towards(place, box, other) for other in others)
        offset = np.reshape(box, (2, 2)).mean(0) / size - 0.5
        return bool(offset @ DIRECTIONS[place] > 0 if place in DIRECTIONS else abs(offset).max() < 1 / 6)

    return len(found) == len(placed) and all(is_at(place, box) for places, box in found for place in places)
