"""Looks for a scene in a finished latent, by adding noise to it and showing it to the model."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import comfy.model_management
import comfy.sample
import comfy.samplers
import comfy.utils
import torch
from torch import Tensor

from ....conform_core.finding import is_missing, phrase_maps
from ....conform_core.roles import Roles
from ....conform_core.scene import Phrase, Scene, Subject
from ..families import Family, family_of
from ..families.listener import Listener
from ..gradient.gradient_pass import GradientPass, input_scale
from ..gradient.plain_running import pass_options
from ..gradient.probe import Probe
from ..measuring import measured
from ..text.conditioning import holds_its_words, key_count, scene_of, without_tokens
from .wrapper import with_guidance

# Shares of the way from noise to picture: enough noise that the model needs the prompt, and the layout still shows.
LOOK_AT = (0.45, 0.55, 0.65, 0.75)
# So much noise that the model must take the prompt's word for what is there.
GUESS_AT = (0.1, 0.2)
DOUBT = 2  # the leeway of a first guess. Only a word that it leaves in doubt gets the others
CELLS = 1024
# A regional or timed prompt is read over the whole picture, and at every noise level.
LIMITS = {"area", "mask", "default", "start_percent", "end_percent", "clip_start_percent", "clip_end_percent"}

Entry = dict[str, Any]


class Capture(NamedTuple):
    """`maps` are (batch, phrase, height, width) and `missing` is (batch, phrase): each owner, and then its parts."""

    subjects: list[Subject[int]]
    maps: Tensor
    missing: Tensor


def phrases_of(scene: Scene[int]) -> list[Phrase[int]]:
    return [phrase for subject in scene.subjects for phrase in subject.phrases]


class EveryHead(Probe):
    def mean(self, batch: int) -> Tensor:
        """Not their mean, but all their maps in a row for each picture, since layers differ in size."""
        super().mean(batch)  # for its checks
        self.shapes = [maps.shape[1:] for maps in self.layers.values()]
        return torch.cat([maps.flatten(1) for maps in self.layers.values()], 1)

    def by_layer(self, flat: Tensor) -> list[Tensor]:
        parts = flat.split([shape.numel() for shape in self.shapes], 1)
        return [part.unflatten(1, shape) for part, shape in zip(parts, self.shapes, strict=True)]


@dataclass
class CaptureSampler:
    """Takes a sampler's place, so that ComfyUI loads and patches the model as it does for sampling.

    The positive entries are the prompts. The negative ones are each prompt again, once without each of its phrases.
    """

    family: Family
    progress: Any
    maps: list[Tensor] = field(default_factory=list)
    missing: list[Tensor] = field(default_factory=list)

    def sample(
        self, guider: Any, sigmas: Tensor, extra: dict[str, Any], _callback: Any, _noise: Any, latent: Tensor, *_: Any
    ) -> Tensor:
        model, entries, options = guider.inner_model, guider.conds["positive"], extra["model_options"]
        family = measured(self.family, model, entries, latent, sigmas, options, gradient=False)
        guess_at, look_at = sigmas[:-1].split([len(GUESS_AT), len(LOOK_AT)])
        lacking = iter(guider.conds["negative"])
        for entry in entries:
            scene = scene_of(entry)
            roles = Roles(scene, latent.device)
            taps = family.taps(model.diffusion_model)
            probe = EveryHead(taps, scene.words, key_count(entry), latent.device, roles.subjects, CELLS)
            reader = GradientPass(model, family, entry, probe)
            looks = (
                reader.maps(noisy * input_scale(model, sigma), sigma, options)
                for noisy, sigma in self.noised(model, latent, look_at, signs=[1])
            )
            self.maps.append(phrase_maps(probe.by_layer(reduce(torch.add, looks)), roles).cpu())

            missing = self.find_missing(
                model, entry, [next(lacking) for _ in phrases_of(scene)], latent, guess_at, options
            )
            for subject, rows in zip(
                scene.subjects, missing.split([len(s.phrases) for s in scene.subjects], 1), strict=True
            ):
                self.missing.append(rows | (rows[:, :1] & bool(subject.owner.words)))  # parts go with their owner
        return latent

    def find_missing(
        self, model: Any, whole: Entry, lacking: list[Entry], latent: Tensor, sigmas: Tensor, options: dict[str, Any]
    ) -> Tensor:
        """For each picture and each of `lacking`, whether it does not show what that entry leaves out."""

        def errors(entries: list[Entry], noisy: tuple[Tensor, Tensor]) -> Tensor:
            prompts, plainly = [[entry] for entry in (whole, *entries)], pass_options(options, Listener([]))
            guesses = torch.stack(comfy.samplers.calc_cond_batch(model, prompts, *noisy, plainly), 1)
            return (guesses - latent[:, None]).flatten(2).float()

        noised = self.noised(model, latent, sigmas, signs=[1, -1])
        first = errors(lacking, next(noised))
        missing = is_missing(first[:, :1], first[:, 1:], DOUBT)
        if doubted := missing.any(0).nonzero().flatten().tolist():
            more = [errors([lacking[n] for n in doubted], noisy) for noisy in noised]
            every = torch.cat([first[:, [0, *(n + 1 for n in doubted)]], *more], 2)
            missing[:, doubted] &= is_missing(every[:, :1], every[:, 1:])
        return missing.cpu()

    def noised(self, model: Any, latent: Tensor, sigmas: Tensor, signs: list[int]) -> Iterator[tuple[Tensor, Tensor]]:
        """Each picture gets the same noise, so that its result does not depend on its place in the batch."""
        for seed, sigma in enumerate(sigmas):
            noise = torch.randn(latent.shape[1:], generator=torch.Generator().manual_seed(seed)).to(latent)
            for sign in signs:
                comfy.model_management.throw_exception_if_processing_interrupted()
                noisy = model.model_sampling.noise_scaling(sigma, sign * noise.expand_as(latent), latent)
                yield noisy, sigma.repeat(len(latent))
            self.progress.update(1)


def grouped_entries(conditioning: list[Any]) -> dict[Scene[int], tuple[Tensor, dict[str, Any]]]:
    """One entry for each prompt that has groups."""
    entries: dict[Scene[int], tuple[Tensor, dict[str, Any]]] = {}
    for text, options in conditioning:
        if scene_of(options).subjects and holds_its_words({**options, "cross_attn": text}):
            entries.setdefault(scene_of(options), (text, {k: v for k, v in options.items() if k not in LIMITS}))
    if not entries:
        raise ValueError(
            "CONFORM: the conditioning has no groups, or a later node replaced their words, so "
            "there is nothing to look for. "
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


def capture(model: Any, conditioning: list[Any], samples: Tensor) -> Capture:
    entries = grouped_entries(conditioning)
    lacking = [without_tokens(*entries[scene], p.nouns or p.words) for scene in entries for p in phrases_of(scene)]
    shares = (*GUESS_AT, *LOOK_AT)
    sampler = CaptureSampler(family_of(model.model), comfy.utils.ProgressBar(len(entries) * len(shares)))
    model = with_guidance(model, "auto", 0, lambda _report: None)
    samples = comfy.sample.fix_empty_latent_channels(model, samples)
    levels = model.get_model_object("model_sampling").sigmas.flip(0)
    sigmas = torch.tensor([*(levels[round(share * (len(levels) - 1))] for share in shares), 0])
    comfy.sample.sample_custom(
        model, torch.zeros_like(samples), 1.0, sampler, sigmas, list(entries.values()), lacking, samples, seed=0
    )
    maps = torch.cat(sampler.maps, dim=1)
    if not maps.isfinite().all():
        raise ValueError("CONFORM: the model's attention is not finite. Check the latent, or try bf16 or fp32.")
    return Capture([subject for scene in entries for subject in scene.subjects], maps, torch.cat(sampler.missing, 1))
