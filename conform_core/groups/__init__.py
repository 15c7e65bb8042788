"""Which words of a prompt belong together. Plain Python: no tokenizer, no torch."""

from .nouns import find_nouns
from .resolve import ResolvedGroups, format_groups, resolve_groups
from .words import GroupsError, Word, prompt_words

__all__ = ["GroupsError", "ResolvedGroups", "Word", "find_nouns", "format_groups", "prompt_words", "resolve_groups"]
