"""Samples in this process through ComfyUI's own entry point, with or without guidance."""

from typing import Any

import comfy.sample
import torch
from comfyui_conform.conform_core.report import Report
from comfyui_conform.nodes.host.sampling.wrapper import with_guidance
from torch import Tensor


def guided(model: Any, mode: str = "paper", strength: float = 1.0, **knobs: Any) -> tuple[Any, list[Report]]:
    """The guided model, and a list that gains a report after each run."""
    reports: list[Report] = []

    def observe(report: Report) -> None:
        if report.finished:
            reports.append(report)

    return with_guidance(model, mode, strength, observe, **knobs), reports


@torch.inference_mode()
def sample(
    model: Any,
    positive: Any,
    negative: Any,
    noise: Tensor,
    *,
    steps: int,
    cfg: float = 7.5,
    sampler: str = "euler",
    scheduler: str = "normal",
    latent: Tensor | None = None,
    seed: int = 0,
    **options: Any,
) -> Tensor:
    """`options` are those of `comfy.sample.sample`."""
    torch.manual_seed(seed)  # as KSampler does, for patches that draw random numbers
    latent = torch.zeros_like(noise) if latent is None else latent
    return comfy.sample.sample(
        model,
        noise,
        steps,
        cfg,
        sampler,
        scheduler,
        positive,
        negative,
        latent,
        seed=seed,
        disable_pbar=True,
        **options,
    )


def first_update(model: Any, positive: Any, noise: Tensor, **knobs: Any) -> Tensor:
    """What fast mode adds to the first model input: the gradient's direction, as a user's run takes it."""
    inputs = []

    def note_input(args: dict[str, Any]) -> Tensor:
        inputs.append(args["input"])
        return args["denoised"]

    for arm in (model.clone(), guided(model, "fast", **knobs)[0]):
        arm.set_model_sampler_post_cfg_function(note_input)
        sample(arm, positive, positive, noise, steps=1, cfg=1, scheduler="simple")
    return inputs[1] - inputs[0]
