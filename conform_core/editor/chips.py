"""A prompt's words with their subjects, as the editor shows them. Words go by their index in the prompt."""

from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from ..groups import GroupsError, Word, prompt_words, resolve_groups, write_scene
from ..groups.syntax import NO_GROUPS, parse_groups
from ..scene import Phrase, Scene, Subject
from .following import follow
from .wildcards import Wildcards

Subjects = Sequence[Subject[int]]

_MOST_PICKS = 4
_FOLLOWED = "The groups followed your edit."
_CHOICES = "The first of each {a|b} is shown."


@dataclass(frozen=True)
class Chip:
    text: str
    before: str  # the spaces, punctuation and markup since the last word
    group: int | None  # its subject
    part: int | None


@dataclass(frozen=True)
class Chips:
    words: list[Chip]
    tail: str  # what follows the last word
    subjects: Subjects
    groups: str  # the groups text that they stand for
    automatic: bool
    editable: bool  # false where the groups cannot be read at all, so that a click would lose them
    note: str
    error: str  # what a run would fail with


def chips_for(
    prompt: str, groups: str, subjects: Subjects | None = None, was: str | None = None, literal: bool = False
) -> Chips:
    """The chips of `groups`, or of `subjects` if given, which then make the groups text.

    If they were chosen for an earlier prompt, `was`, they follow the edit. A `literal` prompt has no `{a|b}`.
    """
    shown = _Shown(prompt, literal)
    old = shown if was is None or was == prompt else _Shown(was, literal)
    if subjects is not None:
        old.check(subjects)
    try:
        if old is not shown:
            return _followed(old, shown, groups, subjects)
        if subjects is not None:
            return shown.written(subjects)
    except GroupsError as error:
        return replace(shown.read(groups), error=str(error))
    return shown.read(groups)


def move_word(prompt: str, groups: str, word: int, group: int | None) -> str:
    """The groups text with a word moved to a subject's owner: a new one past the last, and none for None."""
    shown = _Shown(prompt)
    if not 0 <= word < len(shown.words) or (group or 0) < 0:
        raise GroupsError(f"Word {word} cannot go to group {group}: the prompt has {len(shown.words)} words, from 0.")
    subjects = [subject.map(lambda at: [] if at == word else [at]) for subject in shown.read(groups).subjects]
    if group is not None:
        subjects.append(Subject(Phrase()))
        at = min(group, len(subjects) - 1)
        subjects[at] = replace(subjects[at], owner=Phrase(words=(*subjects[at].owner.words, word)))
    return shown.write(subjects)


def _followed(old: "_Shown", shown: "_Shown", groups: str, subjects: Subjects | None) -> Chips:
    is_typed = subjects is None
    if subjects is None:
        if not prompt_words(groups):
            return shown.read(groups)
        try:
            subjects, _ = old.resolve(groups)
        except GroupsError:
            return shown.read(groups)  # they may have been written for the new prompt
    if not any(subject.words for subject in subjects):
        return shown.read(groups if is_typed else NO_GROUPS)
    followed = follow(old.text, shown.text, subjects)
    if followed is None:
        return replace(shown.read(""), note="The chosen words have all left the prompt, so the groups are automatic.")
    if is_typed and not (kept := shown.read(groups)).error and kept.subjects == followed:
        return kept
    chips = shown.written(followed)
    return replace(chips, note=chips.note or (_FOLLOWED if is_typed else ""))


class _Shown:
    """A prompt as the next run gets it, with the first of each choice picked."""

    def __init__(self, prompt: str, literal: bool = False) -> None:
        prompt_words(prompt)  # refuses a prompt that is too long
        self.wildcards = Wildcards(prompt, literal)
        self.text = self.wildcards.text
        self.words = prompt_words(self.text)

    def check(self, subjects: Subjects) -> None:
        words = [word for subject in subjects for word in subject.words]
        if len(set(words)) < len(words) or not all(0 <= word < len(self.words) for word in words):
            raise GroupsError(f"Give each word once, by its index: the prompt has {len(self.words)} words, from 0.")

    def resolve(self, groups: str, strict: bool = True) -> tuple[list[Subject[int]], str]:
        def indices(word: Word) -> range:
            return range(*(bisect_left(self.words, at, key=lambda each: each.start) for at in (word.start, word.end)))

        def bare(phrase: Phrase[int]) -> Phrase[int]:
            return Phrase(words=tuple(sorted(phrase.words)))

        scene = resolve_groups(self.text, groups, strict).scene.map(indices)
        subjects = [
            replace(each, owner=bare(each.owner), parts=tuple(map(bare, each.parts))) for each in scene.subjects
        ]
        return subjects, scene.note

    def read(self, groups: str) -> Chips:
        try:
            subjects, note = self.resolve(groups)
        except GroupsError as error:
            surviving = self._surviving(groups)
            return replace(self._chips(surviving or [], groups, error=str(error)), editable=surviving is not None)
        note = note or (_CHOICES if self.wildcards.has_choices else "")
        return self._chips(subjects, groups, note, self._error_of_other_picks(groups))

    def write(self, subjects: Subjects) -> str:
        """With stars and every option of a choice, so that the text holds for prompts like this one."""
        scene = Scene(tuple(subjects)).map(lambda word: [self.words[word]])
        return write_scene(self.text, scene, starred=True, alternatives=self.wildcards.spellings)

    def written(self, subjects: Subjects) -> Chips:
        """An empty subject or part is not in the groups text, but keeps its place in the editor."""
        chips = self.read(self.write(subjects))
        return self._chips(subjects, chips.groups, chips.note, chips.error)

    def _chips(self, subjects: Subjects, groups: str, note: str = "", error: str = "") -> Chips:
        slots = {
            word: (group, part - 1 if part else None)
            for group, subject in enumerate(subjects)
            for part, phrase in enumerate((subject.owner, *subject.parts))
            for word in phrase.words
        }
        ends = [0, *(word.end for word in self.words)]
        words = [
            Chip(word.text, self.text[ends[at] : word.start], *slots.get(at, (None, None)))
            for at, word in enumerate(self.words)
        ]
        return Chips(words, self.text[ends[-1] :], subjects, groups, not prompt_words(groups), True, note, error)

    def _surviving(self, groups: str) -> list[Subject[int]] | None:
        """What can still be read of groups that a run would refuse."""
        lines = []
        for line in groups.splitlines():
            with suppress(GroupsError):
                lines += [line] if parse_groups(line) else []
        with suppress(GroupsError):
            return self.resolve("\n".join(lines) or NO_GROUPS, strict=False)[0]
        return None

    def _error_of_other_picks(self, groups: str) -> str:
        # A prompt of very short words costs more to read, so fewer picks of it are tried.
        most = min(_MOST_PICKS, max(1, len(self.text) // (len(self.words) + 1)))
        for text, option in islice(self.wildcards.other_picks(groups), most if prompt_words(groups) else 0):
            try:
                resolve_groups(text, groups)
            except GroupsError as error:
                return f'A run that picks "{option}" will fail. {error}'
        return ""
