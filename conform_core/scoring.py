"""Gives each objective the maps that it is defined on, and says when a picture needs no more refinement."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from . import objectives
from .maps import blur, resize
from .schedule import ROUNDING
from .settings import Settings

# The rivals' published settings, for the stages that start at steps 0, 10 and 20 of 50.
STAGE_STARTS = (0.2, 0.4)
PEAK_GOALS = (0.05, 0.5, 0.8)
VARIATION_GOALS = (0.05, 0.2, 0.3)
BINDING_WEIGHTS = (1, 5, 10)


class Score(NamedTuple):
    loss: Tensor  # per picture
    features: Tensor  # the grouped tokens' maps, smoothed
    reached_goal: Tensor | None = None  # per picture; None where the objective has no goal


class Scorer:
    """`is_noun` marks the tokens that name their group's subject. Left out, it is each group's last."""

    def __init__(
        self,
        group_sizes: Sequence[int],
        is_noun: Sequence[bool] | None,
        settings: Settings,
        sharpness: float,
        device: torch.device | str,
    ) -> None:
        self.settings, self.sharpness = settings, sharpness
        self.has_pairs = max(group_sizes) > 1
        is_noun = is_noun or [token == size - 1 for size in group_sizes for token in range(size)]
        with torch.inference_mode(False):
            self.labels = torch.tensor([n for n, size in enumerate(group_sizes) for _ in range(size)], device=device)
            members = torch.arange(len(group_sizes), device=device)[:, None] == self.labels
            naming = torch.tensor(is_noun, device=device)
            self.nouns, self.attributes = members & naming, members & ~naming

    def __call__(self, maps: Tensor, previous: Tensor | None = None, time: float = 0) -> Score:
        """`maps` may go on past the grouped tokens, with others that compete with them for each pixel."""
        features = self.smooth(maps[:, : len(self.labels)])
        if previous is not None:
            previous = resize(previous.clone(), features.shape[-2:])
        stage = sum(time + ROUNDING >= start for start in STAGE_STARTS)
        reached_goal = None
        match self.settings.objective:
            case "conform":
                loss = self.contrast(features, previous)
            case "attend_and_excite":
                loss = objectives.attend_and_excite(self.shares(maps, self.nouns))
                reached_goal = loss <= 1 - PEAK_GOALS[stage]
            case "divide_and_bind":
                nouns, binding = self.shares(maps, self.nouns), BINDING_WEIGHTS[stage] * self.attributes.any(1)
                loss = objectives.divide_and_bind(nouns, self.shares(maps, self.attributes), binding)
                reached_goal = objectives.total_variation(nouns).amin(1) >= VARIATION_GOALS[stage]
            case "a_star":
                earlier = None if previous is None else summed(previous, self.nouns)
                loss = objectives.a_star(summed(features, self.nouns), earlier)
        if self.settings.presence:
            loss = loss + self.settings.presence * objectives.attend_and_excite(self.shares(maps, self.nouns))
        return Score(loss, features, reached_goal)

    def smooth(self, maps: Tensor) -> Tensor:
        return blur(maps) if self.settings.smoothing else maps

    def shares(self, maps: Tensor, chosen: Tensor) -> Tensor:
        """Per group, its chosen tokens' share of each pixel after a sharp softmax over all the tokens given."""
        return self.smooth(summed((self.sharpness * maps).softmax(1)[:, : len(self.labels)], chosen))

    def contrast(self, features: Tensor, previous: Tensor | None) -> Tensor:
        if previous is None and not self.has_pairs:
            previous = features.detach()  # each token pairs with itself, which leaves the push between groups
        if previous is None:
            return objectives.info_nce(features, self.labels, self.settings.temperature)
        return objectives.info_nce(torch.cat([features, previous], 1), self.labels.repeat(2), self.settings.temperature)


def summed(maps: Tensor, chosen: Tensor) -> Tensor:
    """One map per row of `chosen`, which marks tokens."""
    return torch.einsum("gt,bthw->bghw", chosen.to(maps.dtype), maps)
