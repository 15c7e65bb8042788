"""The pack's web routes, which docs/api.md describes. None reads a file."""

from aiohttp import web
from server import PromptServer

from .groups_route import edit_groups
from .history import add_outcomes, history_with_outcomes
from .job_views import MOST_WITH_MAPS, views_of
from .jobs import list_jobs
from .pair import is_node, plain_and_guided

PAIR_USAGE = 'Send {"prompt": a prompt as for /prompt, "node": the id of its CONFORM Guidance or KSampler}.'


async def client_jobs(request: web.Request) -> web.Response:
    jobs = [job for job in list_jobs(most_ended=MOST_WITH_MAPS) if job.client == request.query.get("client")]
    return web.json_response([{"id": job.id, "state": job.state, "workflow": job.workflow} for job in jobs])


async def job_views(request: web.Request) -> web.Response:
    jobs = list_jobs(request.match_info["job"])[-1:]
    add_outcomes(jobs)
    return web.json_response([view for job in jobs for view in views_of(job)])


async def pair(request: web.Request) -> web.Response:
    try:
        body = await request.json()
    except (ValueError, LookupError, RecursionError):
        body = None
    match body:
        case {"prompt": dict(prompt), "node": str(node)} if all(map(is_node, prompt.values())):
            try:
                return web.json_response(plain_and_guided(prompt, node))
            except ValueError as error:
                raise web.HTTPBadRequest(text=str(error)) from None
    raise web.HTTPBadRequest(text=PAIR_USAGE)


def add_routes() -> None:
    server = PromptServer.instance
    server.routes.post("/conform/groups")(edit_groups)
    server.routes.post("/conform/pair")(pair)
    server.routes.get("/conform/jobs")(client_jobs)
    server.routes.get(r"/conform/views/{job:[\w-]{1,64}}")(job_views)
    server.app.middlewares.append(history_with_outcomes)
