"""Where one sampling run lies on the whole way from noise to picture."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor


@dataclass(frozen=True)
class Course:
    """`sigmas` and `progress` hold a value before each step and after the last. Progress is 0 at pure noise."""

    sigmas: list[float]
    progress: list[float]
    passes_per_step: int


def course_of(guider: Any, sigmas: list[float], noise: Tensor, latent: Tensor | None) -> Course:
    table = guider.inner_model.model_sampling.sigmas.float().cpu().numpy()
    progress = np.interp(sigmas, table, np.linspace(1, 0, len(table)))
    # Some schedulers start a whole run short of the top. A run that adds no noise continues another's.
    if latent is None or not latent.any() or (progress[0] < 0.06 and noise.any()):
        progress[0] = 0
    return Course(sigmas, progress.tolist(), 1 if guider.cfg == 1 else 2)
