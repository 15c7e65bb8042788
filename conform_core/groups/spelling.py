"""Suggests the word that a mistyped one was meant to be."""

from collections.abc import Iterable
from itertools import pairwise

_LEAST_LIKENESS = 0.3


def nearest_spelling(word: str, candidates: Iterable[str]) -> str | None:
    """The candidate that shares the most pairs of letters, if any is close. Its time is linear, unlike difflib's."""
    pairs = set(pairwise(f" {word} "))

    def likeness(candidate: str) -> float:
        others = set(pairwise(f" {candidate} "))
        return 2 * len(pairs & others) / (len(pairs) + len(others))

    best = max(candidates, key=likeness, default=None)
    return best if best and likeness(best) >= _LEAST_LIKENESS else None
