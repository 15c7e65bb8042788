"""Reads a prompt as a scene. Plain Python: no tokenizer, no torch."""

from .resolve import ResolvedGroups, described_words, find_nouns, format_groups, resolve_groups, write_scene
from .syntax import COUNTS
from .words import GroupsError, Word, prompt_words

__all__ = [
    "COUNTS",
    "GroupsError",
    "ResolvedGroups",
    "Word",
    "described_words",
    "find_nouns",
    "format_groups",
    "prompt_words",
    "resolve_groups",
    "write_scene",
]
