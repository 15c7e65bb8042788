"""Wraps any sampler: sets up the guidance of its run, hands the shift on, and reports the outcome."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from comfy.patcher_extension import WrappersMP
from torch import Tensor

from ....conform_core.modes import FEWEST_PAPER_STEPS, auto_mode
from ....conform_core.report import NOT_CALLED, Observer, Report
from ....conform_core.schedule import whole_run_steps
from ....conform_core.settings import Settings
from ..families import Family, family_of
from ..gradient.memory import Reservation
from ..measuring import measured
from ..patches import leaves_of, packs_patching, remove_nag
from .area_copies import rename_copies
from .choice import HIDDEN, PIECES, RESIZED, UNSTEERED, choose, missed_its_steering, why_idle
from .course import Course, course_of
from .rehearsal import rehearse
from .run import Run
from .shift import Shift

WRAPPER_KEY = "conform"


class Follower:
    """Follows the sampler's calls of the model. The run begins at the first, which tells where the sampler starts."""

    def __init__(self, guider: Any, begin: Callable[[float], Run], shape: torch.Size, report: Report) -> None:
        self.guider, self.begin, self.shape, self.report = guider, begin, shape, report
        self.run: Run | None = None

    def __call__(self, x: Tensor, sigma: Tensor, model_options: dict[str, Any], seed: int | None) -> Any:
        if x.shape != self.shape:
            if not self.run:
                self.report.reason = PIECES
            elif RESIZED not in self.report.notes:
                self.report.notes.append(RESIZED)
            return self.guider(x, sigma, model_options=model_options, seed=seed)
        try:
            return self.denoise(x, sigma, model_options, seed)
        except Exception as error:
            network = self.guider.inner_model.diffusion_model
            if packs := packs_patching(network, model_options):
                error.args = (f"{error} This model is patched by {', '.join(packs)}.",)
            remove_nag(network)
            raise

    def denoise(self, x: Tensor, sigma: Tensor, model_options: dict[str, Any], seed: int | None) -> Any:
        run = self.run = self.run or self.begin(float(sigma[0]))
        if not run.has_work:
            return self.guider(x, sigma, model_options=model_options, seed=seed)
        run.shift.weigh(x, sigma)
        denoised = run.denoise(self.guider, x, sigma, model_options, seed)
        # LanPaint's guider gives a second result, at another CFG.
        run.shift.remember(x, sigma, denoised[0] if isinstance(denoised, tuple) else denoised)
        return denoised


class FollowedGuider:
    """The guider as the sampler sees it: the same object in all but its call."""

    def __init__(self, follower: Follower) -> None:
        vars(self).update(conform_follower=follower)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.conform_follower.guider, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.conform_follower.guider, name, value)

    def __call__(self, x: Tensor, sigma: Tensor, model_options: Any = None, seed: int | None = None) -> Any:
        return self.conform_follower(x, sigma, model_options or {}, seed)


@dataclass(frozen=True)
class Guidance:
    """The `SAMPLER_SAMPLE` wrapper. It keeps nothing between runs, since ComfyUI caches the model that holds it."""

    family: Family
    settings: Settings
    observe: Observer
    is_auto: bool = False

    def settings_for(self, course: Course) -> Settings:
        if not self.is_auto or course.progress[-1] <= course.progress[0]:
            return self.settings
        return replace(self.settings, mode=auto_mode(self.family.from_paper, whole_run_steps(course.progress)))

    def __call__(
        self,
        executor: Any,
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
        model, options = guider.inner_model, extra_args["model_options"]
        whole = course_of(guider, sigmas.tolist(), noise, latent_image)
        settings, shift = self.settings_for(whole), Shift(model.model_sampling)
        choice = choose(guider, whole, options, noise, denoise_mask)
        rename_copies(guider, choice.entries)
        report = Report(settings.mode, len(whole.sigmas) - 1, objective=settings.objective, seed=extra_args.get("seed"))
        report.reason, report.notes = choice.reason or NOT_CALLED, choice.notes

        if self.family.no_gradient and choice.entries:
            report.notes.append(f"{self.family.no_gradient}, so this model can only be steered.")

        def begin(level: float) -> Run:
            course, entries = whole.joined_at(level), choice.entries
            needs_gradient = settings.method.updates != "none"
            levels = sigmas.new_tensor(course.sigmas)
            family = measured(self.family, model, entries, noise, levels, options, gradient=needs_gradient)
            rehearse(model, family, entries[0], noise, levels[:1], options)
            run = Run(model, family, settings, entries, noise, denoise_mask, course, shift, report, self.observe)
            report.steps, report.reason = len(levels) - 1, why_idle(run, settings, family)
            report.notes.append(family.note)
            return run

        follower = Follower(guider, begin, noise.shape, report)
        seen = FollowedGuider(follower) if choice.entries else guider
        samples = executor(seen, sigmas, extra_args, callback, noise, latent_image, denoise_mask, *args, **kwargs)
        if follower.run and missed_its_steering(follower.run):
            if report.updates:
                report.notes.append(UNSTEERED)
            else:
                report.reason = HIDDEN
        report.finished = True
        self.observe(report)
        kept = leaves_of(getattr(executor.class_obj, "extra_options", None))
        return shift.hand_on(samples, whole.sigmas, filter(torch.is_tensor, kept))


def knobs_of(model: Any) -> dict[str, Any]:
    """The advanced settings of the guidance that a patcher already has, at any strength."""
    return model.get_attachment(WRAPPER_KEY) or {}


def with_guidance(model: Any, mode: Any, strength: float, observe: Observer, **knobs: Any) -> Any:
    """A clone of the patcher with this guidance in place of any that it had."""
    model = model.clone()
    model.set_attachments(WRAPPER_KEY, knobs)
    for kind in (WrappersMP.SAMPLER_SAMPLE, WrappersMP.PREPARE_SAMPLING):
        model.remove_wrappers_with_key(kind, WRAPPER_KEY)
    if strength == 0:
        return model
    family, is_auto = family_of(model.model), mode == "auto"
    # Until a run's steps are known, auto is what it would be at ordinary step counts.
    settings = Settings(auto_mode(family.from_paper, FEWEST_PAPER_STEPS) if is_auto else mode, strength, **knobs)
    if family.no_gradient and (is_auto or mode == "fast"):
        settings, is_auto = replace(settings, mode="keep_layout"), False
    model.add_wrapper_with_key(WrappersMP.SAMPLER_SAMPLE, WRAPPER_KEY, Guidance(family, settings, observe, is_auto))
    if settings.method.updates != "none":
        model.add_wrapper_with_key(WrappersMP.PREPARE_SAMPLING, WRAPPER_KEY, Reservation(family, settings.mode))
    return model
