"""The model families that can be guided, one record each."""

from typing import Any

from ..gradient.layers import refuse_foreign_layers
from .record import Family
from .transformers import TRANSFORMERS
from .unet import UNETS

__all__ = ["FAMILIES", "Family", "family_of"]

FAMILIES = UNETS + TRANSFORMERS
BY_NETWORK = {"UNetModel": "SDXL", "Flux": "Flux"}


def family_of(model: Any) -> Family:
    """The record for a ComfyUI `BaseModel`, or an error that names the model."""
    config = type(model.model_config).__name__
    if not any(config in family.configs for family in FAMILIES):
        config = BY_NETWORK.get(type(model.diffusion_model).__name__, config)
    for family in FAMILIES:
        if config in family.configs:
            refuse_foreign_layers(model.diffusion_model)
            return family
    raise ValueError(
        f"CONFORM cannot guide {config} models. It supports {', '.join(family.name for family in FAMILIES)}. "
        "Bypass this node or set its strength to 0 to sample without guidance."
    )
