"""Steering: each place attends less to the words that describe other subjects. It takes no gradient.

The bias on the logits is a product of two thin matrices. They ride on the queries and keys as extra channels, so
attention stays one fused call and no token-by-token matrix is built.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .maps import blur
from .objectives import distribution
from .roles import Roles, summed

# FreeFuse's are 1 and -5, on hard masks. Ours are soft, so few places get the whole of either.
OWN, OTHERS = 2.0, -5.0
FOCUS = 4  # the power that turns maps into shares
MOST_STRENGTH = 2
KERNEL_ALIGNMENT = 8


class Bias(NamedTuple):
    """The bias from a pixel to a word is the sum over channels of their values' product."""

    pixels: Tensor  # (batch, channel, height, width)
    words: Tensor  # (word, channel)


def territories(subjects: Tensor) -> Tensor:
    """Each subject's share of each place, from its nouns' map."""
    shapes = distribution(blur(blur(subjects)))
    return (FOCUS * shapes.clamp(min=1e-30).log()).softmax(1).view_as(subjects)


class Steering:
    """It has a channel for each subject, and steers all of its words but its nouns, which make the layout."""

    def __init__(self, roles: Roles, strength: float) -> None:
        subjects = roles.scene.subjects
        self.roles, self.strength = roles, min(strength, MOST_STRENGTH)
        self.has_work = len(subjects) > 1 and any(len(subject.words) > len(subject.nouns) for subject in subjects)

    def bias(self, maps: Tensor) -> Bias:
        """From the maps of the scene's words."""
        own = territories(summed(maps, self.roles.subjects))
        return Bias(self.strength * (OTHERS + (OWN - OTHERS) * own), self.roles.descriptions.mT)


def with_bias(q: Tensor, k: Tensor, v: Tensor, by_query: Tensor, by_key: Tensor, scale: float) -> tuple[Tensor, ...]:
    """(batch, head, token, dim) inputs whose plain attention is that at `scale`, plus `by_query @ by_key.mT`.

    The factors are (batch, 1, token, channel). The output's first `dim` channels are the result.
    """
    spare = by_query.shape[-1]
    root = (q.shape[-1] + spare) ** 0.5
    q = torch.cat([q * (scale * root), (by_query * root).expand(-1, q.shape[1], -1, -1)], -1)
    return q, torch.cat([k, by_key.expand(-1, k.shape[1], -1, -1)], -1), F.pad(v, (0, spare))
