"""Where one sampling run lies on the whole way from noise to picture."""

from dataclasses import dataclass, replace
from itertools import dropwhile, groupby
from typing import Any, Literal

import numpy as np
from comfy_execution.progress import get_progress_state
from comfy_execution.utils import get_executing_context
from torch import Tensor

import nodes

# What a run starts from: noise alone, a picture with noise added, or what another run left.
Start = Literal["noise", "picture", "leftover"]
# As shares of the whole way. A picture is redrawn from a denoise of about 0.75 up, and refined below.
MOST_SKIPPED_TO_REDRAW = 0.28
HALF_WAY = 0.499
NEAR_THE_TOP = 0.06


@dataclass(frozen=True)
class Course:
    """`sigmas` and `progress` hold a value before each step and after the last. Progress is 0 at pure noise."""

    sigmas: list[float]
    progress: list[float]
    passes_per_step: int
    cfg: float
    start: Start
    only_refines: bool

    @property
    def adds_noise(self) -> bool:
        return len(self.sigmas) > 1 and self.sigmas[1] > self.sigmas[0]

    def joined_at(self, level: float) -> "Course":
        """A sampler that continues a run may be given its whole schedule, and first call the model further down."""
        if self.start != "leftover":
            return self
        step = int(np.abs(np.array(self.sigmas[:-1]) - level).argmin())
        return replace(self, sigmas=self.sigmas[step:], progress=self.progress[step:])


def refines_picture(progress: list[float]) -> bool:
    skipped = progress[0]
    if skipped < progress[-1] == 1 and (pace := progress[1] - skipped) > 0:
        # Some schedulers keep the noise high at a low denoise. The steps that they left out still tell.
        skipped = max(skipped, skipped / (skipped + pace * (len(progress) - 1)))
    return skipped > MOST_SKIPPED_TO_REDRAW


def course_of(guider: Any, sigmas: list[float], noise: Tensor, latent: Tensor | None) -> Course:
    # Samplers pad their schedule with zeros to keep the host from adding noise.
    levels = [level for level, _ in groupby(dropwhile(lambda level: level == 0, sigmas))] or [0.0]
    is_empty = latent is None or not latent.any()
    start: Start = "noise" if is_empty else "picture" if sigmas[0] > 0 and noise.any() else "leftover"
    table = guider.inner_model.model_sampling.sigmas.float().cpu().numpy()
    progress = np.interp(levels, table, np.linspace(1, 0, len(table))).tolist()
    refines = progress[0] >= HALF_WAY if start == "noise" else start == "picture" and refines_picture(progress)
    # Some schedulers start a whole run short of the top.
    if progress[0] < {"noise": HALF_WAY, "picture": NEAR_THE_TOP, "leftover": 0}[start]:
        progress[0] = 0
    scales = [
        value for name, value in vars(guider).items() if name.startswith("cfg") and isinstance(value, float | int)
    ]
    return Course(levels, progress, 1 if set(scales) == {1} else 2, max(scales, default=1), start, refines)


def node_reworks_a_picture() -> bool:
    """Whether the running node needs a finished picture and no latent, as upscalers and detailers do.

    It samples tiles or crops of that picture, and no noise level tells those from a whole one.
    """
    running, graph = get_executing_context(), get_progress_state().dynprompt
    if running is None or not graph.has_node(running.node_id):
        return False
    needs = nodes.NODE_CLASS_MAPPINGS[graph.get_node(running.node_id)["class_type"]].INPUT_TYPES().get("required", {})
    kinds = [spec[0] for spec in needs.values() if isinstance(spec[0], str)]
    return "IMAGE" in kinds and "LATENT" not in kinds
