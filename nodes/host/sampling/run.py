"""Plans one sampling run, and makes each update and steers each step when the sampler reaches its noise level."""

import time
from collections import deque
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from ....conform_core.report import Observer, Report
from ....conform_core.schedule import Step, formed, plan, watch
from ....conform_core.settings import Calibration, Settings
from ..families import Family
from ..gradient.gradient_pass import input_scale
from .boosting import Booster, boosts_for
from .course import Course
from .guided_prompt import GuidedPrompt
from .shift import Shift
from .steering import Steerer


def noise_ratios(model: Any, sigmas: list[float]) -> list[float]:
    levels, one = torch.tensor(sigmas, dtype=torch.float64), torch.ones(len(sigmas), dtype=torch.float64)
    scaling = model.model_sampling.noise_scaling
    return (scaling(levels, one, 0 * one) / scaling(levels, 0 * one, one).clamp(min=0)).tolist()


class Run:
    """`entries` are the conditioning entries to guide. Without any, the run has nothing to do."""

    def __init__(
        self,
        model: Any,
        family: Family,
        settings: Settings,
        entries: list[dict[str, Any]],
        noise: Tensor,
        denoise_mask: Tensor | None,
        course: Course,
        shift: Shift,
        report: Report,
        observe: Observer,
    ) -> None:
        self.model, self.sigmas, self.shift, self.report, self.observe = model, course.sigmas, shift, report, observe
        taps = (family.taps if settings.method.chooses_heads else family.paper_taps)(model.diffusion_model)
        self.prompts = [GuidedPrompt(model, family, taps, settings, entry, noise, denoise_mask) for entry in entries]
        calibration = Calibration().for_latent(noise[0].numel())
        ratios = noise_ratios(model, course.sigmas)
        places = any(prompt.trace.scene.has_places for prompt in self.prompts)
        counts = any(prompt.trace.scene.has_counts for prompt in self.prompts)
        # By noise ratio, a UNet's first steps would be counted, where an update is no better than another seed.
        timing = None if counts and not places else ratios
        boosts = boosts_for(self.prompts, family, settings, course)
        steps = plan(course.progress, settings, calibration, course.passes_per_step, places or counts, timing, boosts)
        self.watch = watch(formed(course.progress, ratios), settings, steps, boosts)
        self.booster = Booster(model, shift, self.watch.boosted, settings.strength * calibration.fast_limit)
        self.pending = deque(steps)
        self.has_work = bool(self.prompts and (steps or self.watch.described or (places and self.watch.arranged)))
        self.index = 0  # the step that the sampler has reached
        report.traces += [prompt.trace for prompt in self.prompts]

    def advance(self, level: float) -> None:
        # Samplers recompute noise levels, so allow a hundredth of the step before.
        for before, at in pairwise(self.sigmas[self.index : -1]):
            if not 0 < level <= at + 0.01 * (before - at):
                return
            self.index += 1

    def denoise(self, guider: Any, x: Tensor, sigma: Tensor, model_options: dict[str, Any], seed: int | None) -> Tensor:
        self.advance(float(sigma[0]))
        while self.pending and self.pending[0].index <= self.index:
            self.guide(self.pending.popleft(), x, sigma, model_options)
        reads, *aims = (self.index in steps for steps in (self.watch.read, self.watch.described, self.watch.arranged))
        biases = {prompt: bias for prompt in self.prompts if (bias := prompt.steering.bias(prompt.maps, *aims))}
        if not (reads or biases):
            return guider(self.shift.applied(x, sigma), sigma, model_options=model_options, seed=seed)
        steerer = Steerer(self.prompts, self.index, reads, biases)
        x = self.shift.applied(x, sigma)
        with self.booster.around(steerer, aims, x, sigma, model_options):
            denoised = guider(x, sigma, model_options=steerer.added_to(model_options), seed=seed)
        steerer.finish()
        self.report.position = self.index + 1
        self.observe(self.report)
        return denoised

    def guide(self, step: Step, x: Tensor, sigma: Tensor, model_options: dict[str, Any]) -> None:
        clock = time.perf_counter() - self.report.seconds
        scale = input_scale(self.model, sigma)
        start = latent = self.shift.applied(x, sigma) * scale
        self.report.position = step.index
        for prompt in self.prompts:
            for nudged in prompt.nudges(latent, sigma, step, model_options):
                latent = nudged
                self.report.position += 1 / (step.updates * len(self.prompts) + 1)
                self.report.seconds = time.perf_counter() - clock
                self.observe(self.report)
        if latent is not start:
            self.shift.add((latent - start) / scale, sigma)
