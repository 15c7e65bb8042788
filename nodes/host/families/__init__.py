"""What the pack knows of a model before it runs: little, beyond whether it is a UNet."""

from dataclasses import replace
from typing import Any

from comfy.ldm.modules.diffusionmodules.openaimodel import UNetModel
from torch import nn

from .record import Family
from .transformers import transformer_family
from .unet import unet_family
from .weight_formats import why_no_gradient

__all__ = ["Family", "family_of", "refusal"]


def refusal(name: str, reason: str) -> ValueError:
    return ValueError(
        f"CONFORM cannot guide this {name} model: {reason}. "
        "Bypass this node or set its strength to 0 to sample without guidance."
    )


def family_of(model: Any) -> Family:
    """The record for a ComfyUI `BaseModel`, or an error that names the model."""
    name, network = type(model.model_config).__name__, model.diffusion_model
    if model.model_config.unet_config.get("use_temporal_attention"):
        raise refusal(name, "it makes video")
    family = unet_family(name) if isinstance(network, UNetModel) else transformer_family(name, model)
    no_gradient = why_no_gradient(network) if isinstance(network, nn.Module) else None
    if not family.taps(network):
        raise refusal(name, no_gradient or "its network has no attention blocks that can be read")
    return replace(family, no_gradient=no_gradient)
