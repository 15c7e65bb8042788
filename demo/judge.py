"""Reads a toy picture pixel by pixel."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .scenes import COLOURS, SHAPES, SIDE, Thing

PALETTE = np.array([(0, 0, 0), *COLOURS.values()])
WRONG_PIXELS_ALLOWED = 2


class Verdict(NamedTuple):
    success: bool  # everything asked for is there, in the right colours
    exact: bool  # and nothing else is
    malformed: bool  # the picture is empty, or has a blob that is no known thing


def read_blob(blob: NDArray[np.intp]) -> Thing | None:
    """The thing that a cropped blob of palette indices shows, if any."""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(blob, SIDE), (SIDE, SIDE))
    colour = int(np.bincount(blob[blob > 0]).argmax())
    outside = np.count_nonzero(blob) - np.count_nonzero(windows, axis=(2, 3))
    for shape, template in SHAPES.items():
        if ((windows != template * colour).sum(axis=(2, 3)) + outside).min() <= WRONG_PIXELS_ALLOWED:
            return Thing(list(COLOURS)[colour - 1], shape)
    return None


def read(picture: NDArray[np.float32]) -> list[Thing | None]:
    """One entry per blob of a (height, width, RGB) picture; specks of up to two pixels are ignored."""
    indices = np.square(picture[:, :, None] - PALETTE).sum(-1).argmin(-1)
    labels, _ = ndimage.label(indices, structure=np.ones((3, 3)))
    blobs = [indices[box] * (labels[box] == label) for label, box in enumerate(ndimage.find_objects(labels), 1)]
    return [read_blob(blob) for blob in blobs if np.count_nonzero(blob) > WRONG_PIXELS_ALLOWED]


def judge(picture: NDArray[np.float32], asked: Sequence[Thing]) -> Verdict:
    found = read(picture)
    success = not Counter(asked) - Counter(filter(None, found))
    return Verdict(success, success and len(found) == len(asked), not found or None in found)
