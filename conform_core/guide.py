"""The update: latent to maps to loss to a new latent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor

from .roles import Roles, summed
from .scene import Phrase, Scene, Subject
from .schedule import Step
from .settings import Calibration, Settings
from .terms import CONTRAST, Scorer

LOGIT_GRADIENT = 64

# Latent to (batch, token, height, width), with the tokens in the order of the scene's words.
MapReader = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Update:
    latent: Tensor
    loss: Tensor  # per picture, before the update
    group_maps: Tensor  # (batch, phrase, height, width)
    skipped: Tensor  # per picture: the gradient was not finite, so the latent is as it was
    moved: Tensor  # per picture


def per_picture(values: Tensor, like: Tensor) -> Tensor:
    return values.view(-1, *[1] * (like.ndim - 1))


def touched_rms(change: Tensor) -> Tensor:
    """Each picture's RMS over the part of the latent that is touched, and never 0."""
    flat = change.flatten(1)
    rms = flat.norm(dim=1) / flat.count_nonzero(dim=1).clamp(min=1).sqrt()
    return per_picture(rms.clamp(min=torch.finfo(rms.dtype).tiny), change)


def loss_scale(maps: Tensor, gradient: Tensor) -> Tensor:
    """Per picture, a power of two that brings the gradient at the attention logits into fp16's range."""
    largest = (maps * gradient).flatten(1).abs().amax(1)
    return per_picture((LOGIT_GRADIENT / largest).log2().round().clamp(-60, 60).exp2(), maps)


def sized_scene(sizes: Sequence[int], is_noun: Sequence[bool] | None) -> Scene[int]:
    """Plain groups of so many tokens each. Without `is_noun`, each group's last token names it."""
    if len(sizes) < 2 or min(sizes) < 1:
        raise ValueError(f"CONFORM needs two or more groups with a token each, and got sizes {sizes}.")
    groups = [tuple(range(end - size, end)) for size, end in zip(sizes, accumulate(sizes), strict=True)]
    nouns = [tuple(word for word in group if is_noun[word]) if is_noun else group[-1:] for group in groups]
    return Scene(tuple(Subject(Phrase("", *phrase)) for phrase in zip(groups, nouns, strict=True)))


class Guide:
    """Guides one sampling run of one prompt: a scene, or plain groups with `group_sizes` tokens each."""

    def __init__(
        self,
        group_sizes: Scene[int] | Sequence[int],
        settings: Settings,
        device: torch.device | str = "cpu",
        is_noun: Sequence[bool] | None = None,
        sharpness: float = Calibration.sharpness,
    ) -> None:
        scene = group_sizes if isinstance(group_sizes, Scene) else sized_scene(group_sizes, is_noun)
        self.roles = Roles(scene, device)
        self.score = Scorer(self.roles, settings, sharpness)
        self.takes_raw_steps = settings.method.updates == "every_step"
        # A few updates lie steps apart, and maps that old would hold the subjects where they overlapped.
        self.keeps_previous = self.takes_raw_steps and settings.previous_maps
        self.needs_previous = self.keeps_previous and self.score.terms == [CONTRAST] and not self.roles.has_pairs
        self.step: Step | None = None
        self.previous: Tensor | None = None
        self.latest: Tensor | None = None
        self.updates_left: Tensor | None = None  # of this step, per picture, where the objective has a goal

    def update(self, latent: Tensor, read_maps: MapReader, step: Step, region: Tensor | None = None) -> Update | None:
        """One of `step`'s updates of a unit-variance latent, weighted by `region`.

        None means that this step has nothing more to do: every picture has reached the objective's goal, or there is
        no pair to pull together, as at the paper's first step with one-token groups.
        """
        if step != self.step:
            self.step, self.previous, self.updates_left = step, self.latest if self.keeps_previous else None, None
        if self.updates_left is not None and not self.updates_left.any():
            return None
        if self.needs_previous and self.previous is None:
            with torch.no_grad():
                self.latest = self.score(read_maps(latent).float()).features
            return None

        with torch.inference_mode(False), torch.enable_grad():
            leaf = latent.detach().clone().requires_grad_()
            maps = read_maps(leaf).float()
            score = self.score(maps, self.previous, step.time)
            (at_maps,) = torch.autograd.grad(score.loss.sum(), maps)
            scale = loss_scale(maps.detach(), at_maps)
            (gradient,) = torch.autograd.grad(maps, leaf, at_maps * scale)
            self.latest = score.features.detach().nan_to_num(0, 0, 0)

        skipped = ~gradient.flatten(1).isfinite().all(dim=1)
        if region is not None:
            gradient = gradient * region
        if not self.takes_raw_steps:
            direction, idle = gradient / touched_rms(gradient), skipped
        else:
            direction = gradient / per_picture(scale, gradient)
            idle = skipped if score.reached_goal is None else skipped | self.count_down(step, score.reached_goal)
        change = step.size * direction.masked_fill(per_picture(idle, direction), 0)
        group_maps = summed(self.latest, self.roles.phrases)
        return Update(latent - change, score.loss.detach(), group_maps, skipped, change.flatten(1).any(dim=1))

    def count_down(self, step: Step, reached_goal: Tensor) -> Tensor:
        """Notes an update, and returns which pictures had none left.

        As in Attend-and-Excite: a picture that starts at its goal gets the step's own update only. Any other finishes
        the refinement in which it is seen to have reached it, and then gets the step's own.
        """
        if self.updates_left is None:
            self.updates_left = (step.updates - 1) * ~reached_goal
            return torch.zeros_like(reached_goal)
        had_none, left = self.updates_left == 0, (self.updates_left - 1).clamp(min=0)
        self.updates_left = torch.where(reached_goal, left.clamp(max=1), left)
        return had_none
