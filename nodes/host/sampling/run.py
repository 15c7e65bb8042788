"""Plans one sampling run's updates, and makes each when the sampler reaches its noise level."""

import time
from collections import deque
from typing import Any

from torch import Tensor

from ....conform_core.report import Observer, Report
from ....conform_core.schedule import Step, plan
from ....conform_core.settings import Settings
from ..families import Family
from ..gradient.gradient_pass import input_scale
from .course import Course
from .guided_prompt import GuidedPrompt
from .shift import Shift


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
        self.prompts = [GuidedPrompt(model, family, settings, entry, noise, denoise_mask) for entry in entries]
        steps = plan(course.progress, settings, family.calibration, course.passes_per_step)
        self.pending = deque(steps if self.prompts else ())
        self.has_work = bool(self.pending)
        report.traces += [prompt.trace for prompt in self.prompts]

    def is_due(self, step: Step, sigma: float) -> bool:
        # Samplers recompute noise levels, so allow a hundredth of the step before.
        before, at = self.sigmas[step.index - 1], self.sigmas[step.index]
        return step.index == 0 or sigma <= at + 0.01 * (before - at)

    def denoise(self, guider: Any, x: Tensor, sigma: Tensor, model_options: dict[str, Any], seed: int | None) -> Tensor:
        while self.pending and (level := float(sigma[0])) > 0 and self.is_due(self.pending[0], level):
            self.guide(self.pending.popleft(), x, sigma, model_options)
        return guider(self.shift.applied(x, sigma), sigma, model_options=model_options, seed=seed)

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
