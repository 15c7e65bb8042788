"""Wraps any sampler, and makes each planned update when the sampler reaches its noise level."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from comfy.patcher_extension import WrappersMP
from torch import Tensor

from ....conform_core.report import Observer, Report
from ....conform_core.schedule import Step, plan
from ....conform_core.settings import Settings
from ..families import Family, family_of
from ..gradient.gradient_pass import input_scale
from ..gradient.memory import Reservation
from ..text.conditioning import SCENE_KEY, scene_of
from .guided_prompt import GuidedPrompt
from .shift import Shift

WRAPPER_KEY = "conform"


def progress_at(model: Any, sigmas: list[float], noise: Tensor, latent: Tensor | None) -> list[float]:
    """Noise levels as shares of the model's own way from noise to picture."""
    table = model.model_sampling.sigmas.float().cpu().numpy()
    progress = np.interp(sigmas, table, np.linspace(1, 0, len(table)))
    # Some schedulers start a whole run short of the top. A run that adds no noise continues another's.
    if latent is None or not latent.any() or (progress[0] < 0.06 and noise.any()):
        progress[0] = 0
    return progress.tolist()


def why_unguided(entries: list[dict[str, Any]], prompts: list[GuidedPrompt], steps: list[Step]) -> str:
    records = [entry[SCENE_KEY] for entry in entries if SCENE_KEY in entry]
    if not records:
        return "the positive prompt has no groups. Encode it with CONFORM Token Groups."
    if not any(record.can_be_guided for record in records):
        return f"the prompt has fewer than two groups, so there is nothing to contrast. {records[0].note}".strip()
    if not prompts:
        return "the grouped prompt has a strength of 0."
    if not steps:
        return "this pass lies outside the early, noisy steps in which the layout forms."
    return (
        "no update was due while the grouped prompt was active. Check its timestep range; "
        "with one-token groups, paper mode also needs two guided steps, and fast mode does not."
    )


class Run:
    """One sampling run."""

    def __init__(
        self,
        guidance: "Guidance",
        guider: Any,
        sigmas: list[float],
        noise: Tensor,
        latent: Tensor | None,
        denoise_mask: Tensor | None,
    ) -> None:
        self.model, self.sigmas, self.observe = guider.inner_model, sigmas, guidance.observe
        family, settings = guidance.family, guidance.settings
        entries = guider.conds.get("positive") or []
        self.prompts = [
            GuidedPrompt(self.model, family, settings, entry, noise, denoise_mask)
            for entry in entries
            if scene_of(entry).can_be_guided and entry.get("strength", 1) * entry.get("mask_strength", 1) != 0
        ]
        passes_per_step = 1 if guider.cfg == 1 else 2
        steps = plan(progress_at(self.model, sigmas, noise, latent), settings, family.calibration, passes_per_step)
        self.pending = deque(steps if self.prompts else ())
        self.shift, self.shape = Shift(self.model.model_sampling), noise.shape
        traces = [prompt.trace for prompt in self.prompts]
        reason = why_unguided(entries, self.prompts, steps)
        self.report = Report(settings.mode, len(sigmas) - 1, traces, reason=reason, objective=settings.objective)

    def is_due(self, step: Step, sigma: float) -> bool:
        # Samplers recompute noise levels, so allow a hundredth of the step before.
        before, at = self.sigmas[step.index - 1], self.sigmas[step.index]
        return step.index == 0 or sigma <= at + 0.01 * (before - at)

    def denoise(self, guider: Any, x: Tensor, sigma: Tensor, model_options: dict[str, Any], seed: int | None) -> Tensor:
        if x.shape != self.shape:
            raise ValueError("CONFORM cannot follow a sampler that resizes the latent midway. Choose another sampler.")
        self.shift.weigh(x, sigma)
        while self.pending and (level := float(sigma[0])) > 0 and self.is_due(self.pending[0], level):
            self.guide(self.pending.popleft(), x, sigma, model_options)
        denoised = guider(self.shift.applied(x, sigma), sigma, model_options=model_options, seed=seed)
        self.shift.remember(x, sigma, denoised)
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

    def finish(self, samples: Tensor) -> Tensor:
        self.report.finished = True
        self.observe(self.report)
        if self.sigmas[-1] == 0:
            return samples
        # The next sampler node takes over the leftover noise, and the shift with it.
        sigma = samples.new_tensor([self.sigmas[-1]])
        leftover = self.shift.applied(torch.zeros_like(samples), sigma)
        return samples + self.model.model_sampling.inverse_noise_scaling(sigma, leftover)


class ShiftedGuider:
    """The guider as the sampler sees it: the same object in all but its input."""

    def __init__(self, guider: Any, run: Run) -> None:
        vars(self).update(conform_guider=guider, conform_run=run)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.conform_guider, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.conform_guider, name, value)

    def __call__(self, x: Tensor, sigma: Tensor, model_options: Any = None, seed: int | None = None) -> Tensor:
        return self.conform_run.denoise(self.conform_guider, x, sigma, model_options or {}, seed)


@dataclass(frozen=True)
class Guidance:
    """The `SAMPLER_SAMPLE` wrapper. It keeps nothing between runs, since ComfyUI caches the model that holds it."""

    family: Family
    settings: Settings
    observe: Observer

    def __call__(
        self,
        executor: Callable[..., Tensor],
        guider: Any,
        sigmas: Tensor,
        extra_args: dict[str, Any],
        callback: Any,
        noise: Tensor,
        latent_image: Tensor | None = None,
        denoise_mask: Tensor | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> Tensor:
        run = Run(self, guider, sigmas.tolist(), noise, latent_image, denoise_mask)
        seen = ShiftedGuider(guider, run) if run.pending else guider
        samples = executor(seen, sigmas, extra_args, callback, noise, latent_image, denoise_mask, *args, **kwargs)
        return run.finish(samples)


def knobs_of(model: Any) -> dict[str, Any]:
    """The advanced settings of the guidance that a patcher already has."""
    wrappers = model.get_wrappers(WrappersMP.SAMPLER_SAMPLE, WRAPPER_KEY)
    settings = vars(wrappers[-1].settings) if wrappers else {}
    return {name: value for name, value in settings.items() if name not in ("mode", "strength")}


def with_guidance(model: Any, mode: Any, strength: float, observe: Observer, **knobs: Any) -> Any:
    """A clone of the patcher with this guidance in place of any that it had."""
    model = model.clone()
    for kind in (WrappersMP.SAMPLER_SAMPLE, WrappersMP.PREPARE_SAMPLING):
        model.remove_wrappers_with_key(kind, WRAPPER_KEY)
    if strength != 0:
        family = family_of(model.model)
        settings = Settings(family.auto if mode == "auto" else mode, strength, **knobs)
        model.add_wrapper_with_key(WrappersMP.SAMPLER_SAMPLE, WRAPPER_KEY, Guidance(family, settings, observe))
        model.add_wrapper_with_key(WrappersMP.PREPARE_SAMPLING, WRAPPER_KEY, Reservation(family, settings.mode))
    return model
