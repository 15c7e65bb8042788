"""The update: latent to maps to loss to a new latent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .maps import group_means
from .schedule import Step
from .scoring import Scorer
from .settings import Calibration, Settings

LOGIT_GRADIENT = 64

# Latent to (batch, token, height, width), with the tokens in the order of their groups.
MapReader = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Update:
    latent: Tensor
    loss: Tensor  # per picture, before the update
    group_maps: Tensor  # (batch, group, height, width)
    skipped: Tensor  # per picture: the gradient was not finite, so the latent is as it was
    moved: Tensor  # per picture


def per_picture(values: Tensor, like: Tensor) -> Tensor:
    return values.view(-1, *[1] * (like.ndim - 1))


def unit_rms(gradient: Tensor) -> Tensor:
    """Each picture's gradient at an RMS of 1 over the part of the latent that it touches."""
    flat = gradient.flatten(1)
    rms = flat.norm(dim=1) / flat.count_nonzero(dim=1).clamp(min=1).sqrt()
    return gradient / per_picture(rms.clamp(min=torch.finfo(rms.dtype).tiny), gradient)


def loss_scale(maps: Tensor, gradient: Tensor) -> Tensor:
    """Per picture, a power of two that brings the gradient at the attention logits into fp16's range."""
    largest = (maps * gradient).flatten(1).abs().amax(1)
    return per_picture((LOGIT_GRADIENT / largest).log2().round().clamp(-60, 60).exp2(), maps)


class Guide:
    """Guides one sampling run of one prompt, whose groups have `group_sizes` tokens each."""

    def __init__(
        self,
        group_sizes: Sequence[int],
        settings: Settings,
        device: torch.device | str = "cpu",
        is_noun: Sequence[bool] | None = None,
        sharpness: float = Calibration.sharpness,
    ) -> None:
        if len(group_sizes) < 2 or min(group_sizes) < 1:
            raise ValueError(f"CONFORM needs two or more groups with a token each, and got sizes {group_sizes}.")
        self.settings, self.groups = settings, len(group_sizes)
        self.score = Scorer(group_sizes, is_noun, settings, sharpness, device)
        is_published_conform = (settings.mode, settings.objective, settings.presence) == ("paper", "conform", 0)
        self.needs_previous = is_published_conform and settings.previous_maps and not self.score.has_pairs
        # Fast mode's updates lie steps apart, and maps that old would hold the subjects where they overlapped.
        self.keeps_previous = settings.mode == "paper" and settings.previous_maps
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
        if self.settings.mode == "fast":
            direction, idle = unit_rms(gradient), skipped
        else:
            direction = gradient / per_picture(scale, gradient)
            idle = skipped if score.reached_goal is None else skipped | self.count_down(step, score.reached_goal)
        change = step.size * direction.masked_fill(per_picture(idle, direction), 0)
        group_maps = group_means(self.latest, self.score.labels, self.groups)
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
