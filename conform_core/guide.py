"""The update: latent to maps to loss to a new latent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .maps import blur, group_means, resize
from .objectives import info_nce
from .schedule import Step
from .settings import Settings

# Latent to (batch, token, height, width), with the tokens in the order of their groups.
MapReader = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Update:
    latent: Tensor
    loss: Tensor  # per picture, before the update
    group_maps: Tensor  # (batch, group, height, width)
    skipped: Tensor  # per picture: the gradient was not finite, so the latent is as it was


def per_picture(values: Tensor, like: Tensor) -> Tensor:
    return values.view(-1, *[1] * (like.ndim - 1))


def unit_rms(gradient: Tensor) -> Tensor:
    """Each picture's gradient at an RMS of 1 over the part of the latent that it touches."""
    flat = gradient.flatten(1)
    rms = flat.norm(dim=1) / flat.count_nonzero(dim=1).clamp(min=1).sqrt()
    return gradient / per_picture(rms.clamp(min=torch.finfo(rms.dtype).tiny), gradient)


class Guide:
    """Guides one sampling run of one prompt, whose groups have `group_sizes` tokens each."""

    def __init__(self, group_sizes: Sequence[int], settings: Settings, device: torch.device | str = "cpu") -> None:
        if len(group_sizes) < 2 or min(group_sizes) < 1:
            raise ValueError(f"CONFORM needs two or more groups with a token each, and got sizes {group_sizes}.")
        self.has_pairs = max(group_sizes) > 1
        if settings.mode == "paper" and not (self.has_pairs or settings.previous_maps):
            raise ValueError(
                "CONFORM: every group is a single token, so paper mode has only the previous step's maps to "
                "pair it with. Switch previous_maps on, or use fast mode."
            )
        self.settings = settings
        # Fast mode's updates lie steps apart, and maps that old would hold the subjects where they overlapped.
        self.keeps_previous = settings.mode == "paper" and settings.previous_maps
        self.groups = len(group_sizes)
        with torch.inference_mode(False):
            labels = [group for group, size in enumerate(group_sizes) for _ in range(size)]
            self.labels = torch.tensor(labels, device=device)
        self.step: Step | None = None
        self.previous: Tensor | None = None
        self.latest: Tensor | None = None

    def update(self, latent: Tensor, read_maps: MapReader, step: Step, region: Tensor | None = None) -> Update | None:
        """One of `step`'s updates of a unit-variance latent, weighted by `region`.

        None means that this step has no pair to pull together, as at the paper's first step with one-token groups.
        """
        if step != self.step:
            self.step, self.previous = step, self.latest if self.keeps_previous else None
        if self.settings.mode == "paper" and not self.has_pairs and self.previous is None:
            with torch.no_grad():
                self.latest = self.features(read_maps(latent))
            return None

        with torch.inference_mode(False), torch.enable_grad():
            leaf = latent.detach().clone().requires_grad_()
            features = self.features(read_maps(leaf))
            loss = self.loss(features)
            # Gradients shrink with the grid; a power of two lifts them into fp16's range and divides out exactly.
            scale = 2.0 ** (5 + features[0, 0].numel().bit_length())
            (gradient,) = torch.autograd.grad(loss.sum() * scale, leaf)
            features = features.detach()
            self.latest = features.nan_to_num(0, 0, 0)

        skipped = ~gradient.flatten(1).isfinite().all(dim=1)
        gradient = gradient.masked_fill(per_picture(skipped, gradient), 0) / scale
        if region is not None:
            gradient = gradient * region
        direction = gradient if self.settings.mode == "paper" else unit_rms(gradient)
        group_maps = group_means(self.latest, self.labels, self.groups)
        return Update(latent - step.size * direction, loss.detach(), group_maps, skipped)

    def features(self, maps: Tensor) -> Tensor:
        return blur(maps.float()) if self.settings.smoothing else maps.float()

    def loss(self, features: Tensor) -> Tensor:
        previous = self.previous
        if previous is None and not self.has_pairs:
            previous = features.detach()  # each token pairs with itself, which leaves the push between groups
        if previous is None:
            return info_nce(features, self.labels, self.settings.temperature)
        both = torch.cat([features, resize(previous.clone(), features.shape[-2:])], dim=1)
        return info_nce(both, self.labels.repeat(2), self.settings.temperature)
