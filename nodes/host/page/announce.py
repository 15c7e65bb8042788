"""Tells the page and the log what guidance is doing."""

import logging
import time

import comfy.utils
from comfy_execution.utils import get_executing_context
from server import PromptServer

from ....conform_core.report import Observer, Report
from .job_views import remember
from .jobs import running_job
from .live_view import view_of

EVENT = "conform.view"
# Each view waits for the GPU and redraws the page, so they are spaced out, and a quick run sends its last alone.
SECONDS_BETWEEN_VIEWS = 1.0

log = logging.getLogger("conform")


def announcer(node_id: str) -> Observer:
    shown_at = 0.0

    def announce(report: Report) -> None:
        nonlocal shown_at
        if report.finished:
            show(report, node_id)
        elif time.monotonic() - max(shown_at, report.started) > SECONDS_BETWEEN_VIEWS:
            if report.position % 1:  # the sampler moves the bar by whole steps
                comfy.utils.ProgressBar(report.steps).update_absolute(report.position)
            show(report, node_id)
            shown_at = time.monotonic()

    return announce


def show(report: Report, node_id: str) -> None:
    context = get_executing_context()
    if job := context and running_job(context.prompt_id):  # a script has none, and no page to tell
        # A node that another node made, as in a loop, has its maker's id and a suffix.
        sampler = context.node_id.partition(".")[0]
        view = view_of(report) | {"job": job.id, "workflow": job.workflow, "node": node_id, "sampler": sampler}
        remember(job, view)
        if sampler == node_id and node_id in job.wiring.nodes and job.wiring.is_replaced(node_id):
            return  # the later node has the last word
        PromptServer.instance.send_sync(EVENT, dict(view), PromptServer.instance.client_id)
    if report.finished:
        log.info("CONFORM: %s", report.summary())
