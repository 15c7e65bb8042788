"""The group editor's route."""

from dataclasses import asdict

from aiohttp import web

from ....conform_core.chips import chips_for, move_word
from ....conform_core.groups import GroupsError

# Room for a prompt and a groups text of the longest allowed, in any script.
MOST_BYTES = 256 * 1024
USAGE = 'Send {"prompt": text, "groups": text}, and to move a word add "word": index and "group": index or null.'


async def edit_groups(request: web.Request) -> web.Response:
    try:
        body = await request.clone(client_max_size=MOST_BYTES).json()
    except (ValueError, RecursionError):
        body = None
    try:
        match body:
            case {"prompt": str(prompt), "groups": str(groups), "word": int(word), "group": int() | None as group}:
                return web.json_response(asdict(chips_for(prompt, move_word(prompt, groups, word, group))))
            case {"prompt": str(prompt), "groups": str(groups), **others} if not others:
                return web.json_response(asdict(chips_for(prompt, groups)))
    except GroupsError as error:
        raise web.HTTPBadRequest(text=str(error)) from None
    raise web.HTTPBadRequest(text=USAGE)
