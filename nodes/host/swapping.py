"""Stands something in for an attribute while one of our passes runs."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

# An object, the name of an attribute on it, and what is to stand there instead.
Swap = tuple[object, str, Any]
ABSENT = object()


@contextmanager
def swapped(swaps: Iterable[Swap]) -> Iterator[None]:
    """Shadows attributes of instances and modules, never of classes, for the length of the block."""
    undo = []
    try:
        for owner, name, value in swaps:
            attributes = owner.__dict__
            undo.append((attributes, name, attributes.get(name, ABSENT)))
            attributes[name] = value
        yield
    finally:
        for attributes, name, original in reversed(undo):
            if original is ABSENT:
                attributes.pop(name, None)
            else:
                attributes[name] = original
