"""Guidance of one conditioning entry that carries groups."""

from collections.abc import Iterator, Sequence
from typing import Any

import comfy.model_management
import comfy.samplers
import comfy.utils
import torch.nn.functional as F
from torch import Tensor

from ....conform_core.guide import Guide
from ....conform_core.heads import Heads
from ....conform_core.maps import blur
from ....conform_core.roles import summed
from ....conform_core.schedule import Step
from ....conform_core.settings import Settings
from ....conform_core.steering import Steering
from ....conform_core.trace import Trace
from ..families import Family
from ..families.listener import Tap
from ..gradient.gradient_pass import GradientPass
from ..gradient.probe import Probe
from ..text.conditioning import key_count, scene_of


def region_of(entry: dict[str, Any], noise: Tensor, denoise_mask: Tensor | None) -> Tensor | None:
    """Where the latent may change: inside the inpainting mask and the prompt's own mask."""
    if "mask" not in entry:
        return denoise_mask
    mask = comfy.utils.repeat_to_batch_size(entry["mask"], len(noise)).unsqueeze(1).to(noise)
    return mask if denoise_mask is None else mask * denoise_mask


def cropped(entry: dict[str, Any], latent: Tensor) -> Tensor:
    """The part of the latent that the model is shown with this prompt."""
    area = entry.get("area") or ()
    sizes, starts = area[: len(area) // 2], area[len(area) // 2 :]
    return latent[(slice(None), slice(None), *(slice(at, at + size) for size, at in zip(sizes, starts, strict=True)))]


class GuidedPrompt:
    def __init__(
        self,
        model: Any,
        family: Family,
        taps: Sequence[Tap],
        settings: Settings,
        entry: dict[str, Any],
        noise: Tensor,
        denoise_mask: Tensor | None,
    ) -> None:
        scene, method, tokens = scene_of(entry), settings.method, key_count(entry)
        positions = list(scene.words)
        if settings.takes_shares:
            positions += sorted(set(family.competitors(tokens)) - set(positions))
        self.entry, self.taps, self.trace = entry, taps, Trace(scene)
        self.region = region_of(entry, noise, denoise_mask)
        self.shape = cropped(entry, noise).shape
        self.guide = Guide(scene, settings, noise.device)
        roles = self.guide.roles
        self.probe = Probe(self.taps, positions, tokens, noise.device, roles.subjects if method.chooses_heads else None)
        self.gradient_pass = GradientPass(model, family, entry, self.probe)
        self.steering = Steering(roles, settings.strength)
        self.maps: Tensor | None = None  # of the scene's words, as last read
        mask = region_of(entry, noise, None)
        self.ground = None if mask is None else cropped(entry, mask)

    def within_ground(self, maps: Tensor) -> Tensor:
        """A masked prompt attends everywhere, but draws only inside its mask."""
        if self.ground is None:
            return maps
        return maps * F.adaptive_avg_pool2d(self.ground.flatten(1, -3), (maps.shape[-2], maps.shape[-1]))

    def learn(self, step: int, layers: Sequence[Tensor]) -> None:
        """From an ordinary pass: how deep the next gradient must go, and whose each place is."""
        heads = Heads(layers, self.guide.roles.subjects)
        self.probe.depth = heads.needed_depth()
        self.maps = self.within_ground(heads.mean()[:, : self.guide.roles.words]).nan_to_num(0, 0, 0)
        self.trace.maps[step] = summed(blur(self.maps), self.guide.roles.phrases)

    def nudges(self, latent: Tensor, sigma: Tensor, step: Step, model_options: dict[str, Any]) -> Iterator[Tensor]:
        """The unit-variance latent after each of the step's updates."""

        def read_maps(latent: Tensor) -> Tensor:
            return self.within_ground(self.gradient_pass.maps(latent, sigma, model_options))

        if comfy.samplers.get_area_and_mult(self.entry, latent, sigma) is None:
            return  # outside the prompt's timestep range
        if self.probe.depth is not None:
            self.probe.taps = self.taps[: int(self.probe.depth.max())]
        for _ in range(step.updates if self.guide.score.terms else 0):
            comfy.model_management.throw_exception_if_processing_interrupted()
            update = self.guide.update(latent, read_maps, step, self.region)
            if update is None:
                return
            self.trace.add(step.index, update)
            latent, self.maps = update.latent, self.guide.latest
            yield latent
