"""A report as the JSON that the page draws. It shows the first picture of a batch."""

import base64
import math
from typing import Any

import torch

from ....conform_core.pictures.heat_maps import stretch
from ....conform_core.report import Report
from ....conform_core.trace import Trace


def view_of(report: Report) -> dict[str, Any]:
    return report.outcome().as_json() | {
        "finished": report.finished,
        "prompts": [prompt_view(trace, report) for trace in report.traces if trace.losses],
    }


def prompt_view(trace: Trace, report: Report) -> dict[str, Any]:
    maps = stretch(trace.maps[trace.steps[-1]][0]).mul(255).byte().cpu().numpy()
    # One NaN would make the browser drop the whole message.
    losses = [round(loss, 4) if math.isfinite(loss) else None for loss in torch.stack(trace.losses)[:, 0].tolist()]
    # Where later steps also compare with the step before, their loss is on another scale.
    looks_back = report.mode == "paper" and report.objective in ("conform", "a_star")
    first = trace.steps.count(trace.steps[0])
    paper_curves = {"loss, first step": losses[:first], "later steps": losses[first:]}
    return {
        "labels": trace.labels,
        "width": maps.shape[-1],
        "maps": [base64.b64encode(cells.tobytes()).decode() for cells in maps],
        "curves": paper_curves if looks_back else {"loss": losses},
    }
