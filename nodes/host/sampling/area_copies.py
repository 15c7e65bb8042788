"""The host copies an entry with an area to the other side of CFG, with its groups and uuid but that side's text."""

from typing import Any
from uuid import uuid4


def own_positives(guider: Any) -> list[dict[str, Any]]:
    """The positive entries, without copies of the other side's."""
    given = {side: {entry.get("uuid") for entry in entries or ()} for side, entries in guider.original_conds.items()}
    others = set().union(*given.values()) - given.get("positive", set())
    return [entry for entry in guider.conds["positive"] if entry["uuid"] not in others]


def rename_copies(guider: Any, guided: list[dict[str, Any]]) -> None:
    """Steering finds a prompt's rows in a batch by its uuid, which no copy may share."""
    names = {entry["uuid"] for entry in guided}
    for side, entries in guider.conds.items():
        for entry in entries or ():
            if side != "positive" and entry.get("uuid") in names:
                entry["uuid"] = uuid4()
