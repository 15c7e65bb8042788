"""Wraps any sampler: chooses what to guide in its run, hands the shift on, and says why nothing was guided."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from comfy.patcher_extension import WrappersMP
from torch import Tensor

from ....conform_core.report import Observer, Report
from ....conform_core.settings import Settings
from ..families import Family, family_of
from ..gradient.memory import Reservation
from ..measuring import measured
from ..text.conditioning import SCENE_KEY, scene_of
from .course import course_of
from .run import Run
from .shift import Shift

WRAPPER_KEY = "conform"


def why_unguided(entries: list[dict[str, Any]], run: Run) -> str:
    records = [entry[SCENE_KEY] for entry in entries if SCENE_KEY in entry]
    if not records:
        return "the positive prompt has no groups. Encode it with CONFORM Token Groups."
    if not any(record.can_be_guided for record in records):
        return f"the prompt has fewer than two groups, so there is nothing to contrast. {records[0].note}".strip()
    if not run.prompts:
        return "the grouped prompt has a strength of 0."
    if not run.has_work:
        return "this pass lies outside the early, noisy steps in which the layout forms."
    return (
        "no update was due while the grouped prompt was active. Check its timestep range; "
        "with one-token groups, paper mode also needs two guided steps, and fast mode does not."
    )


class ShiftedGuider:
    """The guider as the sampler sees it: the same object in all but its input."""

    def __init__(self, guider: Any, run: Run, shape: torch.Size) -> None:
        vars(self).update(conform_guider=guider, conform_run=run, conform_shape=shape)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.conform_guider, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.conform_guider, name, value)

    def __call__(self, x: Tensor, sigma: Tensor, model_options: Any = None, seed: int | None = None) -> Tensor:
        if x.shape != self.conform_shape:
            raise ValueError("CONFORM cannot follow a sampler that resizes the latent midway. Choose another sampler.")
        run = self.conform_run
        run.shift.weigh(x, sigma)
        denoised = run.denoise(self.conform_guider, x, sigma, model_options or {}, seed)
        run.shift.remember(x, sigma, denoised)
        return denoised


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
        model, settings = guider.inner_model, self.settings
        course = course_of(guider, sigmas.tolist(), noise, latent_image)
        positive = guider.conds.get("positive") or []
        entries = [
            entry
            for entry in positive
            if scene_of(entry).can_be_guided and entry.get("strength", 1) * entry.get("mask_strength", 1) != 0
        ]
        shift = Shift(model.model_sampling)
        report = Report(settings.mode, len(sigmas) - 1, objective=settings.objective)
        needs_gradient = settings.mode != "keep_layout"
        family = measured(self.family, model, entries, noise, sigmas, extra_args["model_options"], needs_gradient)
        run = Run(model, family, settings, entries, noise, denoise_mask, course, shift, report, self.observe)
        report.reason = why_unguided(positive, run)

        seen = ShiftedGuider(guider, run, noise.shape) if run.has_work else guider
        samples = executor(seen, sigmas, extra_args, callback, noise, latent_image, denoise_mask, *args, **kwargs)
        report.finished = True
        self.observe(report)
        return shift.handed_on(samples, course.sigmas[-1])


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
