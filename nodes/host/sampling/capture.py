"""Reads the groups' attention maps on a finished latent, by adding noise to it and showing it to the model."""

from dataclasses import dataclass, field
from typing import Any

import comfy.model_management
import comfy.sample
import comfy.utils
import torch
from torch import Tensor

from ....conform_core.maps import group_means
from ....conform_core.scene import Scene
from ..families import Family, family_of
from ..gradient.gradient_pass import GradientPass, input_scale
from ..measuring import measured
from ..text.conditioning import scene_of
from .wrapper import with_guidance

# Shares of the way from noise to picture: enough noise that the model needs the prompt, and the layout still shows.
LOOK_AT = (0.45, 0.55, 0.65, 0.75)
# A regional or timed prompt is read over the whole picture, and at every noise level.
LIMITS = {"area", "mask", "default", "start_percent", "end_percent", "clip_start_percent", "clip_end_percent"}


@dataclass
class CaptureSampler:
    """Takes a sampler's place, so that ComfyUI loads and patches the model as it does for sampling."""

    family: Family
    maps: list[Tensor] = field(default_factory=list)  # per prompt, (batch, group, height, width)

    def sample(
        self, guider: Any, sigmas: Tensor, options: dict[str, Any], _callback: Any, _noise: Any, latent: Tensor, *_: Any
    ) -> Tensor:
        model, entries = guider.inner_model, guider.conds["positive"]
        family = measured(self.family, model, entries, latent, sigmas, options["model_options"], gradient=False)
        progress = comfy.utils.ProgressBar(len(entries) * len(LOOK_AT))
        for entry in entries:
            groups = scene_of(entry).subjects
            positions = [position for group in groups for position in group.words]
            reader = GradientPass(model, family, "paper", entry, positions, latent.device)
            looks = []
            for seed, sigma in enumerate(sigmas[:-1]):
                comfy.model_management.throw_exception_if_processing_interrupted()
                # The same noise for each picture, so that its maps do not depend on its place in the batch.
                noise = torch.randn(latent.shape[1:], generator=torch.Generator().manual_seed(seed))
                noisy = model.model_sampling.noise_scaling(sigma, noise.to(latent).expand_as(latent), latent)
                level = sigma.repeat(len(latent))
                looks.append(reader.maps(noisy * input_scale(model, level), level, options["model_options"]))
                progress.update(1)
            labels = torch.tensor([n for n, group in enumerate(groups) for _ in group.words])
            self.maps.append(group_means(torch.stack(looks).mean(0).float().cpu(), labels, len(groups)))
        return latent


def grouped_entries(conditioning: list[Any]) -> dict[Scene[int], list[Any]]:
    """One entry for each prompt that has groups."""
    entries: dict[Scene[int], list[Any]] = {}
    for text, options in conditioning:
        if scene_of(options).subjects:
            entries.setdefault(scene_of(options), [text, {k: v for k, v in options.items() if k not in LIMITS}])
    if not entries:
        raise ValueError(
            "CONFORM: the conditioning has no groups, so there is nothing to look for. "
            "Encode the prompt with CONFORM Token Groups, and put at least one word in a group."
        )
    return entries


def check_latent(model: Any, samples: Tensor) -> None:
    channels = model.get_model_object("latent_format").latent_channels
    if not samples.any():
        raise ValueError("CONFORM: the latent is empty. Connect a sampler's output, or a picture through VAE Encode.")
    if samples.ndim < 4 or samples.shape[2:-2].numel() > 1:
        raise ValueError("CONFORM: the latent is video or sound. Connect the latent of a still picture.")
    if samples.shape[1] != channels:
        raise ValueError(
            f"CONFORM: the latent has {samples.shape[1]} channels, and this model takes {channels}. "
            "Encode the picture with this model's VAE."
        )


def capture(model: Any, conditioning: list[Any], samples: Tensor) -> tuple[list[str], Tensor]:
    """Each group's label, and its maps: (batch, group, height, width)."""
    entries = grouped_entries(conditioning)
    sampler = CaptureSampler(family_of(model.model))
    model = with_guidance(model, "auto", 0, lambda _report: None)
    samples = comfy.sample.fix_empty_latent_channels(model, samples)
    levels = model.get_model_object("model_sampling").sigmas.flip(0)
    sigmas = torch.tensor([*(levels[round(share * (len(levels) - 1))] for share in LOOK_AT), 0])
    comfy.sample.sample_custom(
        model, torch.zeros_like(samples), 1.0, sampler, sigmas, list(entries.values()), [], samples, seed=0
    )
    maps = torch.cat(sampler.maps, dim=1)
    if not maps.isfinite().all():
        raise ValueError("CONFORM: the model's attention is not finite. Check the latent, or try bf16 or fp32.")
    return [group.label for record in entries for group in record.subjects], maps
