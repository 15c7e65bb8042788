"""The loss as a weighted sum of terms over a scene. A new term is a record here, and an objective lists its terms."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from . import layout, objectives
from .maps import blur, resize
from .roles import Roles, summed
from .scene import Scene
from .schedule import ROUNDING
from .settings import Objective, Settings

# The rivals' published settings, for the stages that start at steps 0, 10 and 20 of 50.
STAGE_STARTS = (0.2, 0.4)
PEAK_GOALS = (0.05, 0.5, 0.8)
VARIATION_GOALS = (0.05, 0.2, 0.3)
BINDING_WEIGHTS = (1, 5, 10)


@dataclass(frozen=True)
class Reading:
    """What a term is given. Maps are (batch, token, height, width)."""

    raw: Tensor  # the scene's words, and then any tokens that compete with them for each pixel
    words: Tensor  # the scene's words, smoothed
    previous: Tensor | None  # `words` a step ago
    stage: int
    roles: Roles
    settings: Settings
    sharpness: float

    @property
    def subjects(self) -> Tensor:
        return summed(self.words, self.roles.subjects)

    def shares(self, rows: Tensor) -> Tensor:
        """Each row's share of each pixel, after a sharp softmax over all the tokens read."""
        shares = summed((self.sharpness * self.raw).softmax(1)[:, : self.roles.words], rows)
        return blur(shares) if self.settings.smoothing else shares


@dataclass(frozen=True)
class Term:
    loss: Callable[[Reading], Tensor]  # a value per picture
    applies: Callable[[Scene[int]], bool]
    weight: float = 1
    reached_goal: Callable[[Reading], Tensor] | None = None  # per picture; it ends a step's refinements


def contrast(at: Reading) -> Tensor:
    """CONFORM's loss, on the owners: each one's words together, and apart from the other owners'."""
    features, labels = summed(at.words, at.roles.owner_words), at.roles.owner_labels
    if at.previous is None and at.roles.has_pairs:
        return objectives.info_nce(features, labels, at.settings.temperature)
    # With nothing else to pair with, each token pairs with itself, which leaves the push between subjects.
    earlier = features if at.previous is None else summed(at.previous, at.roles.owner_words)
    return objectives.info_nce(torch.cat([features, earlier], 1), labels.repeat(2), at.settings.temperature)


def ownership(at: Reading) -> Tensor:
    return objectives.disowned(summed(at.words, at.roles.part_words), at.subjects, at.roles.part_owners)


def binding(at: Reading) -> Tensor:
    """CONFORM's loss again, on the parts: each colour with its part, and apart from the other parts."""
    return objectives.info_nce(summed(at.words, at.roles.part_words), at.roles.part_labels, at.settings.temperature)


def focus(at: Reading) -> Tensor:
    return layout.unsettled(at.subjects)


def place(at: Reading) -> Tensor:
    return layout.misplacement(at.subjects, [subject.place for subject in at.roles.scene.subjects])


def count(at: Reading) -> Tensor:
    counted = zip(at.subjects.unbind(1), at.roles.scene.subjects, strict=True)
    losses = [layout.miscount(noun, subject.count, subject.place) for noun, subject in counted if subject.count > 1]
    return torch.stack(losses).sum(0)


def attend_and_excite(at: Reading) -> Tensor:
    return objectives.attend_and_excite(at.shares(at.roles.nouns))


def divide_and_bind(at: Reading) -> Tensor:
    weights = BINDING_WEIGHTS[at.stage] * at.roles.attributes.any(1)
    return objectives.divide_and_bind(at.shares(at.roles.nouns), at.shares(at.roles.attributes), weights)


def is_divided(at: Reading) -> Tensor:
    return objectives.total_variation(at.shares(at.roles.nouns)).amin(1) >= VARIATION_GOALS[at.stage]


def a_star(at: Reading) -> Tensor:
    return objectives.a_star(at.subjects, None if at.previous is None else summed(at.previous, at.roles.subjects))


def has_rivals(scene: Scene[int]) -> bool:
    return len(scene.subjects) > 1


def has_several_things(scene: Scene[int]) -> bool:
    return sum(len(subject.phrases) for subject in scene.subjects) > 1


CONTRAST = Term(contrast, has_rivals)
OWNERSHIP = Term(ownership, lambda scene: has_rivals(scene) and any(subject.parts for subject in scene.subjects), 0.5)
BINDING = Term(binding, lambda scene: scene.has_parts_to_bind, 0.25)
FOCUS = Term(focus, has_rivals)
PLACE = Term(place, lambda scene: scene.has_places, 10)
COUNT = Term(count, lambda scene: scene.has_counts)
PRESENCE = Term(attend_and_excite, has_several_things)

OBJECTIVES: dict[Objective, tuple[Term, ...]] = {
    "conform": (CONTRAST, OWNERSHIP, BINDING),
    "attend_and_excite": (
        replace(PRESENCE, reached_goal=lambda at: attend_and_excite(at) <= 1 - PEAK_GOALS[at.stage]),
    ),
    "divide_and_bind": (Term(divide_and_bind, has_several_things, reached_goal=is_divided),),
    "a_star": (Term(a_star, has_rivals),),
}


def terms_for(scene: Scene[int], settings: Settings) -> list[Term]:
    terms = [*OBJECTIVES[settings.objective], PLACE, COUNT, replace(PRESENCE, weight=settings.presence)]
    if settings.objective == "conform" and settings.method.focuses:
        terms.append(FOCUS)
    return [term for term in terms if term.weight and term.applies(scene)]


class Score(NamedTuple):
    loss: Tensor  # per picture
    features: Tensor  # the maps of the scene's words, smoothed
    reached_goal: Tensor | None = None  # per picture; None where the objective has no goal


class Scorer:
    def __init__(self, roles: Roles, settings: Settings, sharpness: float) -> None:
        self.roles, self.settings, self.sharpness = roles, settings, sharpness
        self.terms = terms_for(roles.scene, settings)

    def __call__(self, maps: Tensor, previous: Tensor | None = None, time: float = 0) -> Score:
        """`maps` may go on past the scene's words, with tokens that compete with them for each pixel."""
        words = maps[:, : self.roles.words]
        words = blur(words) if self.settings.smoothing else words
        if previous is not None:
            previous = resize(previous.clone(), words.shape[-2:])
        stage = sum(time + ROUNDING >= start for start in STAGE_STARTS)
        at = Reading(maps, words, previous, stage, self.roles, self.settings, self.sharpness)
        loss = torch.stack([term.weight * term.loss(at) for term in self.terms]).sum(0)
        with torch.no_grad():
            reached_goal = next((term.reached_goal(at) for term in self.terms if term.reached_goal), None)
        return Score(loss, words, reached_goal)
