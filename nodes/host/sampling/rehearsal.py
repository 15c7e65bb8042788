"""Tries a UNet that other packs have patched, so that a refusal comes before the first step."""

from typing import Any

import torch
from torch import Tensor

from ..families import Family
from ..gradient.gradient_pass import GradientPass
from ..gradient.probe import Probe
from ..patches import packs_patching
from ..text.conditioning import key_count, scene_of, untimed


def rehearse(
    model: Any, family: Family, entry: dict[str, Any], noise: Tensor, sigma: Tensor, model_options: dict[str, Any]
) -> None:
    """Reads the first attention layer once. Measuring has already done as much for a transformer."""
    if family.is_measured or not packs_patching(model.diffusion_model, model_options):
        return
    probe = Probe(family.taps(model.diffusion_model)[:1], scene_of(entry).words, key_count(entry), noise.device)
    devices = [] if noise.is_cpu else [noise.device]
    try:
        with torch.random.fork_rng(devices, device_type=noise.device.type):  # some patches draw random numbers
            GradientPass(model, family, untimed(entry), probe).maps(noise, sigma.repeat(len(noise)), model_options)
    except (AttributeError, LookupError, TypeError, RuntimeError) as error:
        if isinstance(error, torch.OutOfMemoryError) or "CONFORM" in str(error):
            raise
        raise RuntimeError(
            f"CONFORM cannot read this model's attention, because a patch has changed how the model runs ({error!r}). "
            "Bypass that patch, or this node."
        ) from error
