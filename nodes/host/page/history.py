"""Adds each job's outcomes to ComfyUI's history, just before it is read.

A model patch has no output of its own in a job, and none of the pack's code runs in a job that is wholly cached.
"""

import logging
import re

from aiohttp import web
from aiohttp.typedefs import Handler

from ....conform_core.report import DENOISE_ZERO, NO_GUIDANCE, NOT_CALLED
from .job_views import views_of
from .jobs import Job, ended_jobs
from .wiring import GROUPS, GUIDES

HISTORY = re.compile(r"(/api)?/history(/[^/]+)?")
FOR_THE_PAGE = ("prompts", "finished", "job", "workflow")
# No run has put these in the log.
UNANNOUNCED = (DENOISE_ZERO.code, NO_GUIDANCE.code, NOT_CALLED.code)

log = logging.getLogger("conform")


def add_outcomes(jobs: list[Job]) -> bool:
    """Whether any job still lacked them."""
    due = [job for job in jobs if job.entry and "conform" not in job.entry]
    due = [job for job in due if any(node["class_type"] in (GROUPS, *GUIDES) for node in job.item[2].values())]
    for job in due:
        views = views_of(job)
        job.entry["conform"] = [{name: view[name] for name in view if name not in FOR_THE_PAGE} for view in views]
        for view in views:
            if view["reason"] and view["reason"]["code"] in UNANNOUNCED and view["node"] != view["sampler"]:
                log.info("CONFORM: %s", view["summary"])
    return bool(due)


@web.middleware
async def history_with_outcomes(request: web.Request, handler: Handler) -> web.StreamResponse:
    if request.method != "GET" or not HISTORY.fullmatch(request.path):
        return await handler(request)
    job_id = request.match_info.get("prompt_id")
    add_outcomes(ended_jobs(job_id))
    response = await handler(request)
    while add_outcomes(ended_jobs(job_id)):  # a job ended meanwhile
        response = await handler(request)
    return response
