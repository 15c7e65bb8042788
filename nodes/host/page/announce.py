"""Tells the user what guidance is doing: in the progress bar, on the node and in the log."""

import logging
import time

import comfy.utils
from comfy_execution.utils import get_executing_context
from server import PromptServer

from ....conform_core.report import Observer, Report
from .live_view import view_of
from .past_views import find_job, remember

EVENT = "conform.view"
# Each view waits for the GPU and redraws the page, so they are spaced out.
SECONDS_BETWEEN_VIEWS = 0.5

log = logging.getLogger("conform")


def announcer(node_id: str) -> Observer:
    shown_at = 0.0

    def announce(report: Report) -> None:
        nonlocal shown_at
        if report.finished:
            log.info("CONFORM: %s", report.summary())
            show(report, node_id)
        elif report.updates == 1 or time.monotonic() - shown_at > SECONDS_BETWEEN_VIEWS:
            comfy.utils.ProgressBar(report.steps).update_absolute(report.position)
            show(report, node_id)
            shown_at = time.monotonic()

    return announce


def show(report: Report, node_id: str) -> None:
    running = get_executing_context()
    if running is None:
        return  # called from a script, with no page to tell
    job = find_job(running.prompt_id)
    address = {"job": running.prompt_id, "workflow": job.workflow, "node": node_id, "sampler": running.node_id}
    view = view_of(report) | address
    if report.finished:
        remember(job, view)
    PromptServer.instance.send_sync(EVENT, view, PromptServer.instance.client_id)
