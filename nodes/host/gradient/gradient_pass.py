"""The function that the core is handed: a unit-variance latent in, one prompt's attention maps out."""

import copy
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from enum import IntEnum
from functools import partial
from typing import Any

import comfy.samplers
import comfy.utils
import torch
from torch import Tensor, nn

from ..families import Family
from .plain_running import checkpoint_kernels, pass_options, running_plainly
from .probe import LastLayerRead, Probe
from .recording import Recorder


class Saving(IntEnum):
    """How much time a pass trades for memory."""

    KEEP_ACTIVATIONS = 0
    RECOMPUTE_BLOCKS = 1
    PICTURE_BY_PICTURE = 2


def input_scale(model: Any, sigma: Tensor) -> Tensor:
    """What the model multiplies the sampler's latent by to bring it to unit variance."""
    return model.model_sampling.calculate_input(sigma[:1], sigma.new_ones(()))


def control_networks(entry: dict[str, Any]) -> Iterator[nn.Module]:
    control = entry.get("control")
    while control is not None:
        if getattr(control, "control_model", None) is not None:
            yield control.control_model
        control = control.previous_controlnet


def one_picture(entry: dict[str, Any], index: int, batch: int) -> dict[str, Any]:
    """A conditioning entry cut down to one picture of the batch."""

    def cut(value: Any) -> Any:
        if isinstance(value, list):
            return [cut(item) for item in value]
        if isinstance(value, Tensor) and value.ndim:
            return comfy.utils.repeat_to_batch_size(value, batch)[index : index + 1]
        return value

    conds = {name: copy.copy(cond) for name, cond in entry["model_conds"].items()}
    for cond in conds.values():
        cond.cond = cut(cond.cond)
    return entry | {"model_conds": conds}


class GradientPass:
    """Runs the model on one processed conditioning entry, as far as the last layer read."""

    def __init__(self, model: Any, family: Family, entry: Any, probe: Any, *old: Any) -> None:
        """`probe.taps` may change between passes, but not between a pass and its backward half."""
        if old:  # (mode, entry, positions, device), until the callers have moved
            taps = family.taps_for(model.diffusion_model, entry)
            entry, probe = probe, Probe(taps, old[0], probe["cross_attn"].shape[1], old[1])
        self.model, self.entry, self.probe = model, entry, probe
        networks = [model.diffusion_model, *control_networks(entry)]
        self.listening = partial(running_plainly, networks[0], self.probe, checkpoint_kernels(networks))
        self.recorder = Recorder(networks, self.listening)
        self.blocks = [block for network in networks for block in family.blocks(network)]
        self.saving = Saving.KEEP_ACTIVATIONS
        self.control_is_ready = entry.get("control") is None

    def economise(self, batch: int) -> bool:
        """Moves to the next thriftier way of running, if there is one."""
        # A ControlNet holds the whole batch's hints, and cannot be cut down to one picture.
        can_split = batch > 1 and self.entry.get("control") is None
        if self.saving >= (Saving.PICTURE_BY_PICTURE if can_split else Saving.RECOMPUTE_BLOCKS):
            return False
        self.saving = Saving(self.saving + 1)
        return True

    def maps(self, latent: Tensor, sigma: Tensor, model_options: dict[str, Any]) -> Tensor:
        """(batch, token, height, width), differentiable when `latent` is."""
        options = pass_options(model_options, self.probe)
        if not latent.requires_grad:
            return self.look(latent, sigma, options)
        if not self.control_is_ready:
            # A ControlNet's first call may run a VAE and move models, which must not be recorded.
            self.look(latent, sigma, options)
            self.control_is_ready = True
        if self.saving is Saving.PICTURE_BY_PICTURE:
            return PictureByPicture.apply(latent, self, sigma, options)
        return self.record(latent, sigma, options, self.entry)

    def look(self, latent: Tensor, sigma: Tensor, options: dict[str, Any]) -> Tensor:
        with torch.inference_mode():
            return self.run(self.listening(), latent.detach(), sigma, options, self.entry)

    def record(self, latent: Tensor, sigma: Tensor, options: dict[str, Any], entry: dict[str, Any]) -> Tensor:
        recording = self.recorder.recording(self.blocks if self.saving else ())
        maps = self.run(recording, latent, sigma, options, entry)
        if not maps.requires_grad:
            raise RuntimeError("CONFORM: a model patch runs the model without gradients. Bypass that node.")
        return maps

    def run(
        self,
        context: AbstractContextManager[Any],
        latent: Tensor,
        sigma: Tensor,
        options: dict[str, Any],
        entry: dict[str, Any],
    ) -> Tensor:
        if entry.get("hooks") is not None or self.model.current_patcher.current_hooks is not None:
            with torch.inference_mode():  # hooks rewrite the weights, which is not for autograd to see
                self.model.current_patcher.apply_hooks(hooks=entry.get("hooks"))
        with context:
            with suppress(LastLayerRead):
                x = latent / input_scale(self.model, sigma)
                comfy.samplers.calc_cond_batch(self.model, [[entry]], x, sigma, options)
            return self.probe.mean(len(latent))


class PictureByPicture(torch.autograd.Function):
    """Reads the batch's maps without a graph, then records one picture at a time on the way back."""

    @staticmethod
    def forward(ctx: Any, latent: Tensor, owner: GradientPass, sigma: Tensor, options: dict[str, Any]) -> Tensor:
        ctx.inputs = latent.detach(), owner, sigma, options
        return owner.look(latent, sigma, options).clone()

    @staticmethod
    def backward(ctx: Any, map_gradient: Tensor) -> tuple[Tensor, None, None, None]:
        latent, owner, sigma, options = ctx.inputs
        gradients = []
        for i in range(len(latent)):
            picture = latent[i : i + 1].clone().requires_grad_()
            maps = owner.record(picture, sigma[i : i + 1], options, one_picture(owner.entry, i, len(latent)))
            gradients.append(torch.autograd.grad(maps, picture, map_gradient[i : i + 1])[0])
        return torch.cat(gradients), None, None, None
