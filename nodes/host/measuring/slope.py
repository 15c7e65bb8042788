"""Checks a model's gradient against what a step along it really does."""

from typing import Any

import torch
from torch import Tensor

from ..families import Family
from ..gradient.gradient_pass import GradientPass
from ..gradient.probe import Probe
from ..text.conditioning import scene_of
from .layout import Unfit, made_up

# RMS of a step, on a latent of unit variance. A curved model needs a short one, and coarse arithmetic a long one.
STEPS = (0.02, 0.004, 0.1)
# The most by which the change may exceed the one predicted, or fall short. 4-bit arithmetic needs the room.
TOLERANCE = 1.6


def check_gradient(
    model: Any, family: Family, entry: dict[str, Any], noise: Tensor, sigma: Tensor, options: dict[str, Any]
) -> None:
    """Through every tap, on a loss that weighs each grouped word's map at random."""
    words = list(scene_of(entry).words)
    probe = Probe(family.taps(model.diffusion_model), words, entry["cross_attn"].shape[1], noise.device)
    reader = GradientPass(model, family, entry, probe)

    def loss(latent: Tensor) -> Tensor:
        maps = reader.maps(latent, sigma, options)
        return (maps * made_up(tuple(maps.shape), seed=4).to(maps)).sum()

    with torch.inference_mode(False), torch.enable_grad():
        latent = torch.randn(noise[:1].shape, generator=torch.Generator().manual_seed(0)).to(noise).requires_grad_()
        [gradient] = torch.autograd.grad(loss(latent), latent)
    latent, direction = latent.detach(), gradient / gradient[gradient != 0].square().mean().sqrt()
    for size in STEPS:
        change = loss(latent + size * direction) - loss(latent - size * direction)
        if 1 / TOLERANCE < change / (2 * size * (gradient * direction).sum()) < TOLERANCE:
            return
    raise Unfit("its gradient does not predict how its attention changes. The mode keep_layout needs no gradient")
