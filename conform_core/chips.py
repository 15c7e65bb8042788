"""What the group editor shows of a prompt, and the groups text that a click leads to."""

import re
from contextlib import suppress
from dataclasses import dataclass

from .groups import GroupsError, ResolvedGroups, Word, format_groups, prompt_words, resolve_groups

# The page picks one of {red|blue} anew for each run.
_CHOICE = re.compile(r"(?<!\\)\{([^{}]*\|[^{}]*)\}")
_LONG_CHOICES = "The first of each {a|b} is shown. With choices of several words, type the groups or leave them empty."


@dataclass(frozen=True)
class Chip:
    text: str
    group: int | None


@dataclass(frozen=True)
class Chips:
    words: list[Chip]
    groups: str  # the groups text that they stand for
    automatic: bool
    editable: bool
    note: str
    error: str  # what a run would fail with


class _Shown:
    """A prompt with the first of each choice picked, so that `{red|blue}` is one word."""

    def __init__(self, prompt: str) -> None:
        prompt_words(prompt)  # refuses a prompt that is too long
        self.text = ""
        self.others: dict[int, list[str]] = {}  # by where the picked word starts
        self.editable = True
        for index, part in enumerate(_CHOICE.split(prompt)):
            if index % 2:
                part, *others = options = [option.strip() for option in part.split("|")]
                self.others[len(self.text)] = others
                self.editable &= all([word.text for word in prompt_words(o)] == [o] for o in options)
            self.text += part
        self.editable &= not _CHOICE.search(self.text)
        self.words = prompt_words(self.text)

    def members(self, resolved: ResolvedGroups) -> list[set[int]]:
        """Each group's words, by index."""
        index_at = {word.start: index for index, word in enumerate(self.words)}
        return [
            {index_at[at] for span in group for at in range(span.start, span.end) if at in index_at}
            for group in resolved.groups
        ]

    def surviving(self, groups: str) -> list[set[int]]:
        """The groups without the words that the prompt has lost since they were written."""
        keys = {word.key for word in self.words}

        def is_there(term: str) -> bool:
            return any(word.key in keys for word in prompt_words(term))

        kept = "\n".join(" ".join(filter(is_there, re.split(r"[\s,]+", line))) for line in groups.splitlines())
        with suppress(GroupsError):
            return self.members(resolve_groups(self.text, kept)) if kept.strip() else []
        return []

    def read(self, groups: str) -> tuple[list[set[int]], str, str]:
        """The groups' words, a note and an error."""
        try:
            resolved = resolve_groups(self.text, groups)
        except GroupsError as error:
            return self.surviving(groups), "", str(error)
        return self.members(resolved), resolved.note, ""

    def write(self, members: list[set[int]]) -> str:
        """The groups text, naming every option of a choice so that it holds whichever is picked."""
        text = format_groups(self.text, members)
        groups = resolve_groups(self.text, text).groups
        if not groups:
            return text
        lines = zip(text.splitlines(), groups, strict=True)
        return "\n".join(" ".join(map(self.with_others, line.split(" "), spans)) for line, spans in lines)

    def with_others(self, term: str, span: Word) -> str:
        """`{red|blue}-haired` gives `red-haired|blue-haired`."""
        terms = [term]
        for word in self.words:
            if span.start <= word.start < span.end:
                before, after = self.text[span.start : word.start], self.text[word.end : span.end]
                terms += [before + other + after for other in self.others.get(word.start, ())]
        return "|".join(terms)


def chips_for(prompt: str, groups: str) -> Chips:
    shown = _Shown(prompt)
    members, note, error = shown.read(groups)
    group_of = {index: group for group, indices in enumerate(members) for index in indices}
    words = [Chip(word.text, group_of.get(index)) for index, word in enumerate(shown.words)]
    if not shown.editable:
        note, error = _LONG_CHOICES, ""  # the groups may well name a choice that is not shown
    return Chips(words, groups, not prompt_words(groups), shown.editable, note, error)


def move_word(prompt: str, groups: str, word: int, group: int | None) -> str:
    """The groups text with a word moved to a group: a new one if `group` is past the last, and none for None."""
    shown = _Shown(prompt)
    if not shown.editable:
        raise GroupsError(_LONG_CHOICES)
    if not 0 <= word < len(shown.words) or (group or 0) < 0:
        raise GroupsError(f"Word {word} cannot go to group {group}: the prompt has {len(shown.words)} words, from 0.")
    members = [indices - {word} for indices in shown.read(groups)[0]] + [set()]
    if group is not None:
        members[min(group, len(members) - 1)].add(word)
    return shown.write(members)
