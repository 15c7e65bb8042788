"""Which of a group's words name its subject, as against describing it."""

from collections.abc import Sequence

from .roles import Role, assign_roles
from .syntax import Prompt
from .terms import split_terms
from .words import Word


def find_nouns(prompt: str, groups: Sequence[Sequence[Word]]) -> list[tuple[int, ...]]:
    """Per group, the indices of its first run of nouns: "teddy bear", or the "bowl" of "a bowl of apples".

    A group with no noun, like "a green orange", is named by its last word.
    """
    indexed = Prompt(prompt)
    terms = split_terms(indexed)
    run_ending_at: dict[int, int] = {}  # by a noun's end in the text, a number that its neighbouring nouns share
    run = 0
    for term, role in zip(terms, assign_roles(terms), strict=True):
        if role is Role.NOUN:
            run_ending_at |= {indexed.words[index].end: run for index in term.words}
        else:
            run += 1

    def nouns_of(group: Sequence[Word]) -> tuple[int, ...]:
        runs = [run_ending_at.get(word.end) for word in group]
        first = next((run for run in runs if run is not None), None)
        return (len(group) - 1,) if first is None else tuple(i for i, run in enumerate(runs) if run == first)

    return [nouns_of(group) for group in groups]
