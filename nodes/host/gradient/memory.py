"""Estimates what a gradient pass holds, reserves it with ComfyUI, and picks how to run within what is free."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import comfy.model_management

from ....conform_core.settings import Mode
from ..families import Family
from ..text.conditioning import scene_of
from .gradient_pass import Saving, control_networks

# The block whose backward pass is running also holds gradients and temporaries, as a share of what it kept.
WORKING_SHARE = 1.0
# Flux.2 pads its prompt to this, and few prompts are longer.
TEXT_TOKENS = 512


@dataclass(frozen=True)
class Needs:
    """Bytes for one picture, beside the weights."""

    keeping: float
    recomputing: float
    allowance: float  # above this, recompute even on a roomy card
    can_split: bool

    def least(self, batch: int) -> float:
        return self.recomputing * (1 if self.can_split else batch)

    def saving_within(self, free: float, batch: int) -> Saving:
        if self.keeping <= self.allowance and batch * self.keeping <= free:
            return Saving.KEEP_ACTIVATIONS
        if batch * self.recomputing <= max(free, self.least(batch)):
            return Saving.RECOMPUTE_BLOCKS
        return Saving.PICTURE_BY_PICTURE


def needs_of(model: Any, family: Family, mode: Mode, entry: dict[str, Any], shape: Sequence[int]) -> Needs:
    """For one conditioning entry, processed or not, and a latent of `shape`."""
    network = model.diffusion_model
    cells = math.prod(shape[2:]) + sum(math.prod(latent.shape[2:]) for latent in entry.get("reference_latents") or ())
    loads = list(family.loads(network, cells, max(TEXT_TOKENS, entry["cross_attn"].shape[1])))
    last = family.taps_for(network, mode)[-1].block
    loads = loads[: [load.block for load in loads].index(last) + 1]

    # A ControlNet is about as large as the part of the model that runs.
    copies = 1 + len(list(control_networks(entry)))
    largest = max(load.kept for load in loads)
    keeping = copies * sum(load.kept for load in loads) + WORKING_SHARE * largest
    recomputing = copies * sum(load.inputs for load in loads) + (1 + WORKING_SHARE) * largest
    allowance = family.fast_allowance if mode == "fast" else math.inf
    size = comfy.model_management.dtype_size(model.get_dtype_inference())
    return Needs(keeping * size, recomputing * size, allowance * size, entry.get("control") is None)


def starting_saving(model: Any, family: Family, mode: Mode, entry: dict[str, Any], latent: Any) -> Saving:
    """Counts idle memory only: evicting weights to keep activations would cost more than recomputing them."""
    free = comfy.model_management.get_free_memory(latent.device)
    return needs_of(model, family, mode, entry, latent.shape).saving_within(free, len(latent))


@dataclass(frozen=True)
class Reservation:
    """The `PREPARE_SAMPLING` wrapper. ComfyUI leaves room by the batch size, so it asks for a larger batch.

    It asks for what the thriftiest pass needs, since anything more would push weights off the card for every step.
    """

    family: Family
    mode: Mode

    def __call__(
        self, executor: Callable[..., Any], patcher: Any, shape: Sequence[int], conds: Any, *args: Any, **kwargs: Any
    ) -> Any:
        batch, *picture = shape
        needs = [
            needs_of(patcher.model, self.family, self.mode, entry, shape).least(batch)
            for entry in conds.get("positive") or ()
            if scene_of(entry).can_be_guided
        ]
        # Ordinary steps and gradient passes take turns, so the larger of the two is enough.
        pictures = math.ceil(max(needs, default=0) / patcher.model.memory_required([1, *picture]))
        return executor(patcher, shape if pictures <= batch else (pictures, *picture), conds, *args, **kwargs)
