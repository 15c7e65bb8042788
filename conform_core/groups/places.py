"""The English for where a thing is: in the picture ("on the left"), or from another thing ("to the left of")."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ..scene import Place
from .lexicon import listed
from .syntax import PLACES, ordered_place

OPPOSITE: dict[Place, Place] = {"left": "right", "right": "left", "top": "bottom", "bottom": "top"}
LONGEST_PLACE = 12

_NAMES: dict[str, Place] = {**PLACES, "upper": "top", "lower": "bottom"}
_RELATIONS: dict[str, Place] = {
    **dict.fromkeys(("above", "atop", "on top of"), "top"),
    **dict.fromkeys(("below", "under", "underneath", "beneath"), "bottom"),
}
_PLACE = re.compile(
    r"(?P<lead>(?:on|to|at|in) (?:the )?(?:far |very )?)?"
    r"(?P<name>(?:(?:top|bottom|upper|lower) )?(?:left|right|cent(?:re|er)|middle)|top|bottom) "
    r"(?P<side>(?:hand )?(?:side|corner|half|third) |foreground |background )?"
    r"(?P<of>of (?P<canvas>(?:the|this) (?P<noun>\w+) )?)?"
)
_FIRST_WORDS = {"on", "to", "at", "in", *_NAMES, *_RELATIONS}


class Placing(NamedTuple):
    """`kind` is "position", "relation", or "side" for a bare "left". `size` is in words."""

    kind: str
    place: tuple[Place, ...]
    size: int


def placing(keys: Sequence[str]) -> Placing | None:
    """The place that `keys` start with. They run to the next punctuation, or for LONGEST_PLACE words."""
    if keys[0] not in _FIRST_WORDS:
        return None
    text = " ".join(keys) + " "
    for words, side in _RELATIONS.items():
        if text.startswith(words + " "):
            return Placing("relation", (side,), words.count(" ") + 1)
    if not (found := _PLACE.match(text)):
        return None
    place = ordered_place({_NAMES[name] for name in found["name"].split()}) or ()
    if found["noun"] and "canvas" in listed(found["noun"]):
        return Placing("position", place, found[0].count(" "))
    if found["of"]:
        # "The left side of the table" is on the table.
        is_beside = not found["side"] or text.startswith(("a ", "an "), found.start("of") + 3)
        is_relation = "centre" not in place and is_beside and (found["lead"] or place[-1] in ("left", "right"))
        size = text.count(" ", 0, found.start("of")) + 1
        return Placing("relation", place, size) if is_relation and not found[0].startswith(("in", "at")) else None
    if found["lead"] in ("on ", "to ", "in ") and place[-1] not in ("left", "right"):
        return None  # "with a cherry on top"
    return Placing("position" if found["lead"] else "side", place, found[0].count(" "))
