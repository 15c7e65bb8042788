"""Tells the user what guidance is doing: in the progress bar, on the node and in the log."""

import logging

import comfy.utils
from server import PromptServer

from .report import Observer, Report

log = logging.getLogger("conform")


def announcer(node_id: str) -> Observer:
    def announce(report: Report) -> None:
        if not report.finished:
            comfy.utils.ProgressBar(report.steps).update_absolute(report.position)
            return
        summary = report.summary()
        log.info("CONFORM: %s", summary)
        PromptServer.instance.send_progress_text(summary, node_id, PromptServer.instance.client_id)

    return announce
