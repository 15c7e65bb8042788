"""The pack's two web routes. Neither reads a file."""

from aiohttp import web
from server import PromptServer

from .groups_route import edit_groups
from .past_views import recall


async def past_views(request: web.Request) -> web.Response:
    return web.json_response(recall(request.match_info["job"]))


def add_routes() -> None:
    routes = PromptServer.instance.routes
    routes.post("/conform/groups")(edit_groups)
    routes.get(r"/conform/views/{job:[\w-]{1,64}}")(past_views)
