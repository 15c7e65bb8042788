"""Which words of a prompt belong together. Plain Python: no tokenizer, no torch."""

from .resolve import ResolvedGroups, format_groups, resolve_groups
from .words import GroupsError, Word, prompt_words

__all__ = ["GroupsError", "ResolvedGroups", "Word", "format_groups", "prompt_words", "resolve_groups"]
