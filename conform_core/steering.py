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
from .roles import summed
from .scene import Scene

# FreeFuse's published biases.
OWN, OTHERS = 1.0, -5.0
FOCUS = 4  # the power that turns maps into shares
BLURS = 2
PART_NOUNS = True
SIBLINGS = False
KERNEL_ALIGNMENT = 8


class Bias(NamedTuple):
    """The bias from a pixel to a word is the sum over channels of their values' product."""

    pixels: Tensor  # (batch, channel, height, width)
    words: Tensor  # (word, channel)


def steered_words(scene: Scene[int]) -> list[tuple[int, ...]]:
    """Per subject, what could bleed onto another. Its nouns stay as they are, since they make the layout."""
    if not PART_NOUNS:
        return [tuple(w for p in s.phrases for w in p.attributes) for s in scene.subjects]
    return [tuple(word for word in subject.words if word not in subject.nouns) for subject in scene.subjects]


def territories(maps: Tensor) -> Tensor:
    """Each map's share of each place."""
    for _ in range(BLURS):
        maps = blur(maps)
    return (FOCUS * distribution(maps).clamp(min=1e-30).log()).softmax(1).view_as(maps)


class Steering:
    def __init__(self, roles, strength: float) -> None:
        self.roles, self.strength = roles, min(strength, 2)
        scene = roles.scene
        self.rows = []  # (subject, sibling nouns, index, words)
        channels = []
        for n, (subject, words) in enumerate(zip(scene.subjects, steered_words(scene), strict=True)):
            if SIBLINGS and len(subject.parts) > 1:
                inner = [w for p in subject.parts for w in p.attributes]
                words = tuple(w for w in words if w not in inner)
                for i, part in enumerate(subject.parts):
                    self.rows.append((n, subject.parts, i))
                    channels.append(part.attributes)
            if len(scene.subjects) > 1 and words:
                self.rows.append((n, None, 0))
                channels.append(words)
        self.words = torch.tensor([[w in c for c in channels] for w in range(roles.words)], dtype=torch.float32)
        self.has_work = bool(channels)

    def bias(self, maps: Tensor) -> Bias:
        own = territories(summed(maps, self.roles.subjects))
        shares = []
        for n, parts, i in self.rows:
            share = own[:, n]
            if parts:
                share = share * territories(torch.stack([maps[:, list(p.nouns)].mean(1) for p in parts], 1))[:, i]
            shares.append(share)
        pixels = self.strength * (OTHERS + (OWN - OTHERS) * torch.stack(shares, 1).nan_to_num(1))
        return Bias(pixels, self.words)


def with_bias(q: Tensor, k: Tensor, v: Tensor, by_query: Tensor, by_key: Tensor, scale: float) -> tuple[Tensor, ...]:
    """(batch, head, token, dim) inputs whose plain attention is that at `scale`, plus `by_query @ by_key.mT`.

    The factors are (batch, 1, token, channel). The output's first `dim` channels are the result.
    """
    spare = by_query.shape[-1]
    root = (q.shape[-1] + spare) ** 0.5
    q = torch.cat([q * (scale * root), (by_query * root).expand(-1, q.shape[1], -1, -1)], -1)
    return q, torch.cat([k, by_key.expand(-1, k.shape[1], -1, -1)], -1), F.pad(v, (0, spare))
