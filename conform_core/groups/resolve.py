"""From a prompt and a groups text to the groups' words."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..scene import Phrase, Scene, Subject
from .automatic import find_groups
from .nouns import find_nouns
from .syntax import MAX_GROUP_WORDS, Prompt
from .words import GroupsError, Word, prompt_words


@dataclass(frozen=True)
class ResolvedGroups:
    """`text`, given back as the groups text, yields the same groups. `note` is for the user, and may be empty."""

    scene: Scene[Word]
    text: str

    @property
    def groups(self) -> tuple[tuple[Word, ...], ...]:
        """Each subject's words, its parts' included."""
        return tuple(subject.words for subject in self.scene.subjects)

    @property
    def note(self) -> str:
        return self.scene.note


def resolve_groups(prompt: str, groups: str = "") -> ResolvedGroups:
    """The groups that `groups` names in `prompt`, or automatic ones if it has no words."""
    indexed = Prompt(prompt)
    if prompt_words(groups):
        runs, note = indexed.read(groups), ""
    else:
        found, note = find_groups(indexed)
        runs = [indexed.runs(group) for group in found]
    if len(runs) < 2 and not note:
        note = "Guidance needs two groups or more. Write one subject a line, with its attributes."
    spans = tuple(tuple(map(indexed.span, group)) for group in runs)
    subjects = tuple(
        Subject(Phrase(" ".join(word.text for word in group), group, tuple(group[at] for at in nouns)))
        for group, nouns in zip(spans, find_nouns(prompt, spans), strict=True)
    )
    return ResolvedGroups(Scene(subjects, note), indexed.write(runs))


def format_groups(prompt: str, chosen: Iterable[Iterable[int]]) -> str:
    """The groups text for chosen words, each given by its index in `prompt_words(prompt)`."""
    indexed = Prompt(prompt)
    groups = [group for group in map(set, chosen) if group]
    seen: set[int] = set()
    for index in (index for group in groups for index in group):
        if not 0 <= index < len(indexed.words):
            raise GroupsError(f"There is no word {index}: the prompt has {len(indexed.words)}, counted from 0.")
        if index in seen:
            raise GroupsError(f'"{indexed.words[index].text}" is chosen twice. A word can be in one group only.')
        seen.add(index)
    if len(seen) > MAX_GROUP_WORDS:
        raise GroupsError(f"{len(seen):,} words are chosen, and the limit is {MAX_GROUP_WORDS}. Keep the main ones.")
    return indexed.write([indexed.runs(group) for group in groups])
