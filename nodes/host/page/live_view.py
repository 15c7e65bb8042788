"""A report as the JSON that the page draws."""

import base64
import math
from typing import Any

import torch
import torch.nn.functional as F

from ....conform_core.pictures.heat_maps import stretch
from ....conform_core.pictures.legend import legend
from ....conform_core.report import Report
from ....conform_core.trace import Trace

# Cells along a map's longer side. The page draws maps about 100 pixels wide.
FINAL_CELLS, RUNNING_CELLS = 32, 16


def view_of(report: Report) -> dict[str, Any]:
    prompts = [prompt_view(trace, report) for trace in report.traces if trace.maps]
    return report.outcome().as_json() | {"finished": report.finished, "prompts": prompts}


def prompt_view(trace: Trace, report: Report) -> dict[str, Any]:
    maps = trace.maps[max(trace.maps)].float()
    shrink = min(1, (FINAL_CELLS if report.finished else RUNNING_CELLS) / max(maps.shape[-2:]))
    height, width = (max(1, round(side * shrink)) for side in maps.shape[-2:])
    cells = stretch(F.adaptive_avg_pool2d(maps.cpu(), (height, width))).nan_to_num().mul(255).byte().numpy()
    losses = torch.stack(trace.losses, 1).tolist() if trace.losses else [[]] * len(maps)
    moved = torch.stack(trace.moved).any(0).tolist() if trace.moved else [False] * len(maps)
    return {
        "legend": [entry._asdict() for entry in legend(trace.scene)],
        "width": width,
        "pictures": [
            {
                "maps": [base64.b64encode(one.tobytes()).decode() for one in cells[picture]],
                "curves": curves(losses[picture], trace, report),
                "changed": moved[picture] or bool(trace.steered_steps),
            }
            for picture in range(len(maps))
        ],
    }


def curves(values: list[float], trace: Trace, report: Report) -> dict[str, list[float | None]]:
    # One NaN would make the browser drop the whole message.
    losses = [round(loss, 4) if math.isfinite(loss) else None for loss in values]
    # Where later steps also compare with the step before, their loss is on another scale.
    if losses and report.mode == "paper" and report.objective in ("conform", "a_star"):
        first = trace.steps.count(trace.steps[0])
        return {"loss, first step": losses[:first], "later steps": losses[first:]}
    return {"loss": losses}
