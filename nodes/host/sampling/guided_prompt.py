"""Guidance of one conditioning entry that carries groups."""

from collections.abc import Iterator
from typing import Any

import comfy.model_management
import comfy.samplers
import comfy.utils
import torch
from torch import Tensor

from ....conform_core.guide import Guide, Update
from ....conform_core.schedule import Step
from ....conform_core.settings import Settings
from ....conform_core.trace import Trace
from ..families import Family
from ..gradient.gradient_pass import GradientPass
from ..gradient.memory import starting_saving
from ..text.conditioning import scene_of


def region_of(entry: dict[str, Any], noise: Tensor, denoise_mask: Tensor | None) -> Tensor | None:
    """Where the latent may change: inside the inpainting mask and the prompt's own mask."""
    if "mask" not in entry:
        return denoise_mask
    mask = comfy.utils.repeat_to_batch_size(entry["mask"], len(noise)).unsqueeze(1).to(noise)
    return mask if denoise_mask is None else mask * denoise_mask


def is_out_of_memory(error: RuntimeError) -> bool:
    # The host's test also clears a pending CUDA error, but 0.16.3 lacks it. Apple GPUs only say so in words.
    host_says = getattr(comfy.model_management, "is_oom", lambda error: isinstance(error, torch.OutOfMemoryError))
    return host_says(error) or "out of memory" in str(error)


class GuidedPrompt:
    def __init__(
        self,
        model: Any,
        family: Family,
        settings: Settings,
        entry: dict[str, Any],
        noise: Tensor,
        denoise_mask: Tensor | None,
    ) -> None:
        scene = scene_of(entry)
        positions = list(scene.words)
        if settings.takes_shares:
            positions += sorted(set(family.competitors(entry["cross_attn"].shape[1])) - set(positions))
        sizes = [len(subject.words) for subject in scene.subjects]
        is_noun = [word in subject.nouns for subject in scene.subjects for word in subject.words]
        self.entry = entry
        self.region = region_of(entry, noise, denoise_mask)
        self.guide = Guide(sizes, settings, noise.device, is_noun, family.calibration.sharpness)
        self.gradient_pass = GradientPass(model, family, settings.mode, entry, positions, noise.device)
        self.gradient_pass.saving = starting_saving(model, family, settings.mode, entry, noise)
        self.trace = Trace(scene)

    def nudges(self, latent: Tensor, sigma: Tensor, step: Step, model_options: dict[str, Any]) -> Iterator[Tensor]:
        """The unit-variance latent after each of the step's updates."""
        if comfy.samplers.get_area_and_mult(self.entry, latent, sigma) is None:
            return  # outside the prompt's timestep range
        for _ in range(step.updates):
            comfy.model_management.throw_exception_if_processing_interrupted()
            update = self.update(latent, sigma, step, model_options)
            if update is None:
                return
            self.trace.add(step.index, update)
            latent = update.latent
            yield latent

    def update(self, latent: Tensor, sigma: Tensor, step: Step, model_options: dict[str, Any]) -> Update | None:
        def read_maps(latent: Tensor) -> Tensor:
            return self.gradient_pass.maps(latent, sigma, model_options)

        while True:
            try:
                return self.guide.update(latent, read_maps, step, self.region)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
            comfy.model_management.soft_empty_cache()  # after the handler, which holds the failed pass's tensors
            if not self.gradient_pass.economise(len(latent)):
                raise torch.OutOfMemoryError(
                    "CONFORM ran out of memory, even when recomputing every block. Use fast mode, "
                    "lower the picture size or the batch size, or start ComfyUI with --reserve-vram 2."
                )
