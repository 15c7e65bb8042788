"""Steering: each place attends less to the words that do not belong there. It takes no gradient.

The bias on the logits is a product of two thin matrices. In joint attention they ride on the queries and keys as
extra channels, so that it stays one fused call and no token-by-token matrix is built.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .guide import touched_rms
from .layout import GAP, distance_from
from .maps import blur
from .objectives import distribution
from .roles import Roles, summed

# FreeFuse's are 1 and -5, on hard masks. Ours are soft, so few places get the whole of either.
OWN, OTHERS = 2.0, -5.0
SLOPE, EDGE = 40, 0.1  # of `hush`, on coordinates from 0 to 1
FOCUS = 4  # the power that turns maps into shares
MOST_STRENGTH = 2
BLANK_GRID = 16, 16  # stands in for the maps before any have been read
KERNEL_ALIGNMENT = 8

Channel = tuple[Tensor, Tensor]  # one of a `Bias`


class Bias(NamedTuple):
    """The bias from a pixel to a word is the sum over channels of their values' product."""

    pixels: Tensor  # (batch, channel, height, width)
    words: Tensor  # (word, channel)


def territories(subjects: Tensor) -> Tensor:
    """Each subject's share of each place, from its nouns' map."""
    shapes = distribution(blur(blur(subjects)))
    return (FOCUS * shapes.clamp(min=1e-30).log()).softmax(1).view_as(subjects)


def hush(distance: Tensor) -> Tensor:
    """Next to nothing near by. From where the opposite side begins it falls steeply, like a region's mask."""
    return -SLOPE * F.softplus(distance - GAP / 2, beta=1 / EDGE)


class Steering:
    """It describes: each territory hears its own subject's colours and parts. The nouns make the layout, which stays.

    It arranges: a subject is hushed away from its place. Counts are left to the updates, since hushing a noun
    keeps a missing instance from forming.
    """

    def __init__(self, roles: Roles, strength: float) -> None:
        subjects = roles.scene.subjects
        self.roles, self.strength = roles, min(strength, MOST_STRENGTH)
        self.describes = len(subjects) > 1 and any(len(subject.words) > len(subject.nouns) for subject in subjects)

    def bias(self, maps: Tensor | None, describing: bool, arranging: bool, contrary: bool = False) -> Bias | None:
        """From the maps of the scene's words, if any have been read.

        The `contrary` bias asks for the opposite: each description off its territory or, without any, mirrored places.
        """
        roles = self.roles
        describing &= self.describes and maps is not None
        arranging &= roles.scene.has_places
        if not (describing or arranging):
            return None
        nouns = summed(roles.subjects.new_ones(1, roles.words, *BLANK_GRID) if maps is None else maps, roles.subjects)
        channels = [*self.descriptions(nouns, contrary)] if describing else []
        channels += self.arrangement(nouns[:, 0], contrary and not describing) if arranging else []
        pixels, words = zip(*channels, strict=True)
        return Bias(self.strength * torch.stack(pixels, 1), torch.stack(words, 1))

    def descriptions(self, nouns: Tensor, contrary: bool) -> Iterator[Channel]:
        off, on = (OWN, OTHERS) if contrary else (OTHERS, OWN)
        return zip((off + (on - off) * territories(nouns)).unbind(1), self.roles.descriptions, strict=True)

    def arrangement(self, like: Tensor, contrary: bool) -> Iterator[Channel]:
        for subject, words in zip(self.roles.scene.subjects, self.roles.subject_words, strict=True):
            if subject.place:
                distance = distance_from(subject.place, like)
                yield hush(distance.flip(0, 1) if contrary else distance).expand_as(like), words


def boost(difference: Tensor, size: float) -> Tensor:
    """A change of the unit-variance latent, from the steered prediction less the contrary one.

    It has an RMS of `size`. A fainter difference may be mere rounding, and is not enlarged.
    """
    difference = difference.nan_to_num(0, 0, 0)
    return difference * size / touched_rms(difference).clamp(min=size)


class Widening:
    """Makes (batch, head, token, dim) inputs whose plain attention is that at `scale`, plus `by_query @ by_key.mT`.

    The factors are (batch, 1, token, channel). The output's first `dim` channels are the result.
    """

    def __init__(self, by_query: Tensor, by_key: Tensor, heads: int, dim: int, scale: float) -> None:
        root = (dim + by_query.shape[-1]) ** 0.5
        self.gain = scale * root
        self.by_query, self.by_key = (factor.expand(-1, heads, -1, -1) for factor in (by_query * root, by_key))

    def __call__(self, q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, ...]:
        # Fused kernels want values as wide as the keys. Any filling will do.
        pairs = (q * self.gain, self.by_query), (k, self.by_key), (v, self.by_key)
        return tuple(torch.cat(pair, -1) for pair in pairs)
