"""Finds where a transformer's picture attends to its prompt, by trying the loaded model."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from ..families import Family


def measured(
    family: Family,
    model: Any,
    entries: Sequence[dict[str, Any]],
    noise: Tensor,
    sigmas: Tensor,
    model_options: dict[str, Any],
    gradient: bool = True,
) -> Family:
    """The family for one run, whose taps know these processed entries at this size. Or an error that names the model."""
    return family
