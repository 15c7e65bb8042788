"""Carries updates through any sampler, as a shift of what the model sees.

Editing the sampler's latent works for some solvers only: others hold a copy, or a history that undoes the edit.
But every solver integrates dx/dsigma = (x - denoised) / sigma, in which a change `d` at noise level `s` lives on as
`sigma * d / s`. Adding that to each later model input is exactly the edit for Euler, and carries over to the rest.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from ....conform_core.guide import per_picture


class Shift:
    def __init__(self, model_sampling: Any) -> None:
        self.model_sampling = model_sampling
        self.per_sigma: Tensor | None = None
        self.last_call: tuple[Tensor, Tensor, Tensor] | None = None
        # Per picture, summed over model calls: the share of the noise that Euler would drop, and that was dropped.
        self.euler_dropped: Tensor | float = 0
        self.dropped: Tensor | float = 0
        self.weight: Tensor | float = 1

    def add(self, change: Tensor, sigma: Tensor) -> None:
        change = change / per_picture(sigma, change)
        self.per_sigma = change if self.per_sigma is None else self.per_sigma + change

    def applied(self, x: Tensor, sigma: Tensor) -> Tensor:
        return x if self.per_sigma is None else torch.addcmul(x, per_picture(sigma * self.weight, x), self.per_sigma)

    def noise_in(self, x: Tensor, sigma: Tensor, denoised: Tensor) -> Tensor:
        return (x - self.model_sampling.noise_scaling(sigma, torch.zeros_like(x), denoised)).flatten(1)

    def weigh(self, x: Tensor, sigma: Tensor) -> None:
        """Evens out samplers that swap old noise for new, and so would take up the shift again at every step.

        On Gaussian data their uptake grows about as the root of how much more noise they drop than Euler.
        """
        if self.last_call is None:
            return
        last_x, last_sigma, denoised = self.last_call
        last_noise = self.noise_in(last_x, last_sigma, denoised)
        kept = torch.linalg.vecdot(self.noise_in(x, sigma, denoised), last_noise) / last_noise.square().sum(1)
        self.dropped += 1 - kept
        self.euler_dropped += 1 - sigma / last_sigma
        self.weight = torch.as_tensor(self.euler_dropped / self.dropped).sqrt().nan_to_num(1).clamp(max=1)

    def remember(self, x: Tensor, sigma: Tensor, denoised: Tensor) -> None:
        self.last_call = x.clone(), sigma, denoised  # some samplers step in place

    def hand_on(self, samples: Tensor, sigmas: list[float], kept: Iterable[Tensor]) -> Tensor:
        """A run's result. The next sampler node takes over its noise, and the shift with it.

        A sampler may stop short of its schedule's end, and keep its own copy of the latent among `kept`.
        """
        if self.per_sigma is None or self.last_call is None:
            return samples
        (last_x, last_sigma, denoised), level = self.last_call, sigmas[-1]
        if level == 0 and last_sigma[0] > 1.01 * sigmas[-2]:
            # Where it stopped shows in how much of the last call's noise is left.
            level = float(last_sigma[0] * ((samples - denoised).norm() / (last_x - denoised).norm()).clamp(max=1))
        if not level > 0:
            return samples
        leftover = self.applied(torch.zeros_like(samples), samples.new_tensor([level]))
        result = samples + self.model_sampling.inverse_noise_scaling(samples.new_tensor(sigmas[-1:]), leftover)
        alike = (copy for copy in kept if copy.shape == samples.shape)
        for copy in [copy for copy in alike if torch.allclose(copy.to(samples), samples)]:
            copy.copy_(result)
        return result
