"""The group editor's route."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from typing import Any, get_args

from aiohttp import web

from ....conform_core.editor import Chips, chips_for, move_word
from ....conform_core.groups import COUNTS, GroupsError
from ....conform_core.groups.syntax import check_size
from ....conform_core.scene import Phrase, Place, Subject

# Room for two prompts and a groups text of the longest allowed, in any script.
MOST_BYTES = 256 * 1024
USAGE = (
    'Send {"prompt": text, "groups": text}. To move a word add "word": index and "group": index or null. '
    'Or add any of "was": text, "literal": true and '
    '"subjects": [{"owner": indices, "parts": [indices], "place": names, "count": 0 or 2 to 5}].'
)

# A thread of its own: neither the server's loop nor the pool that serves its files ever waits for the editor.
_worker = ThreadPoolExecutor(1, "conform-groups")


async def edit_groups(request: web.Request) -> web.Response:
    body = await request.clone(client_max_size=MOST_BYTES).read()
    try:
        return web.json_response(text=await asyncio.get_running_loop().run_in_executor(_worker, _answer, body))
    except GroupsError as error:
        # The message quotes the request, which may hold half of a surrogate pair.
        raise web.HTTPBadRequest(text=str(error).encode(errors="replace").decode()) from None


def _answer(body: bytes) -> str:
    try:
        question = json.loads(body)  # JSON has its own encodings, whatever charset the request names
    except (ValueError, RecursionError):
        raise GroupsError(USAGE) from None
    chips = _chips(question)
    subjects = [
        {"owner": each.owner.words, "parts": [p.words for p in each.parts], "place": each.place, "count": each.count}
        for each in chips.subjects
    ]
    return json.dumps(vars(chips) | {"words": [vars(word) for word in chips.words], "subjects": subjects})


def _chips(question: Any) -> Chips:
    match question:
        case {"prompt": str(prompt), "groups": str(groups), "word": int(word), "group": int() | None as group}:
            return chips_for(prompt, move_word(prompt, groups, word, group))
        case {"prompt": str(prompt), "groups": str(groups), **others}:
            match {"was": None, "literal": False, "subjects": None} | others:
                case {"was": str() | None as was, "literal": bool(literal), "subjects": list() | None as given, **rest}:
                    if not rest:
                        check_size(len(given or ()))
                        return chips_for(prompt, groups, given and list(map(_subject, given)), was, literal)
    raise GroupsError(USAGE)


def _subject(given: Any) -> Subject[int]:
    match given:
        case {"owner": owner, "parts": list(parts), "place": list(place), "count": int(count)}:
            if count in (0, *COUNTS) and len(place) <= 2 and all(name in get_args(Place) for name in place):
                check_size(len(parts))
                return Subject(_phrase(owner), tuple(map(_phrase, parts)), tuple(place), count)
    raise GroupsError(USAGE)


def _phrase(given: Any) -> Phrase[int]:
    if not isinstance(given, list) or not all(type(word) is int for word in given):
        raise GroupsError(USAGE)
    return Phrase(words=tuple(sorted(given)))
