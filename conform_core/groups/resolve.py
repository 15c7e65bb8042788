"""From a prompt and a groups text to a scene, and from a scene back to a groups text."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from ..scene import Phrase, Scene, Subject, plain_scene
from .automatic import read_text
from .matching import match_lines
from .prompt import Prompt, Run
from .reading import Reading, Thing
from .syntax import COUNTS, check_size, parse_groups
from .words import GroupsError, Word, prompt_words
from .writing import Writer

_NEEDS = "Guidance needs two subjects, or one with a place, a count or described parts."


@dataclass(frozen=True)
class ResolvedGroups:
    """`text`, given back as the groups text, yields the same subjects. `note` is for the user, and may be empty."""

    scene: Scene[Word]
    text: str

    @property
    def groups(self) -> tuple[tuple[Word, ...], ...]:
        """Each subject's words, its parts' included."""
        return tuple(subject.words for subject in self.scene.subjects)

    @property
    def note(self) -> str:
        return self.scene.note


def resolve_groups(prompt: str, groups: str = "", strict: bool = True) -> ResolvedGroups:
    """The scene that `groups` names in `prompt`, or the automatic one if it has no words.

    Without `strict`, words that are missing, taken or against the prompt are left out. Bad syntax is still an error.
    """
    indexed, reading = read_text(prompt)
    is_typed = bool(prompt_words(groups))
    if is_typed:
        subjects, notes = match_lines(indexed, reading, parse_groups(groups), strict), []
    else:
        subjects, notes = [_subject(indexed, thing) for thing in reading.subjects], [reading.note]
    if uncounted := [subject.count for subject in subjects if subject.count and subject.count not in COUNTS]:
        notes.append(f"The count of {uncounted[0]} is not guided: only {COUNTS[0]} to {COUNTS[-1]} are.")
    subjects = [subject if subject.count in COUNTS else replace(subject, count=0) for subject in subjects]
    scene = Scene(tuple(_in_words(indexed, reading, subject) for subject in subjects))
    if not scene.can_be_guided:
        notes.append(_why_unguided(scene, is_typed, has_cause=not is_typed and bool(reading.note)))
    return ResolvedGroups(replace(scene, note=" ".join(filter(None, notes))), Writer(indexed, reading).write(subjects))


def write_scene(
    prompt: str,
    scene: Scene[Word],
    starred: bool = False,
    alternatives: Callable[[Word], Iterable[str]] = lambda word: (),
) -> str:
    """The groups text of any scene over the prompt's words. Labels and nouns are not read, and empty phrases left out.

    `starred` writes `* noun` wherever that means the same. `alternatives` gives a word's other spellings, for `a|b`.
    """
    indexed, reading = read_text(prompt)
    seen: set[int] = set()

    def in_runs(phrase: Phrase[Word]) -> Phrase[Run]:
        indices = {index for word in phrase.words for index in _run_of(indexed, word)}
        if twice := indices & seen:
            raise GroupsError(f'"{indexed.words[min(twice)].text}" is chosen twice. A word can be in one group only.')
        seen.update(indices)
        return Phrase(words=tuple(indexed.runs(indices)))

    subjects = [
        Subject(in_runs(each.owner), tuple(in_runs(part) for part in each.parts if part.words), each.place, each.count)
        for each in scene.subjects
        if each.words
    ]
    check_size(len(seen))
    return Writer(indexed, reading, starred, alternatives).write(subjects)


def format_groups(prompt: str, chosen: Iterable[Iterable[int]]) -> str:
    """The groups text for chosen words, each given by its index in `prompt_words(prompt)`."""
    words = prompt_words(prompt)

    def word_at(index: int) -> Word:
        if not 0 <= index < len(words):
            raise GroupsError(f"There is no word {index}: the prompt has {len(words)}, counted from 0.")
        return words[index]

    return write_scene(prompt, plain_scene([list(map(word_at, group)) for group in chosen]))


def find_nouns(prompt: str, groups: Sequence[Sequence[Word]]) -> list[tuple[int, ...]]:
    """Per group, the indices of the words that name its first thing: "teddy bear", or the "bowl" of "a bowl of apples".

    A group with no noun is named by its last word.
    """
    indexed, reading = read_text(prompt)
    runs = ([_run_of(indexed, word) for word in group] for group in groups)
    return [tuple(map(group.index, reading.nouns(group))) for group in runs]


def described_words(prompt: str) -> dict[int, tuple[int, ...]]:
    """For each noun, the words that `*` before it stands for. All are indices into `prompt_words(prompt)`."""
    return {noun: tuple(sorted(thing.words)) for noun, thing in read_text(prompt)[1].named_at.items()}


def _subject(prompt: Prompt, thing: Thing) -> Subject[Run]:
    owner, *parts = (Phrase(words=tuple(prompt.runs(each.words))) for each in (thing, *thing.parts))
    return Subject(owner, tuple(parts), thing.place, thing.count)


def _in_words(prompt: Prompt, reading: Reading, subject: Subject[Run]) -> Subject[Word]:
    def phrase(runs: tuple[Run, ...]) -> Phrase[Word]:
        words, nouns = (tuple(map(prompt.span, some)) for some in (runs, reading.nouns(runs)))
        return Phrase(" ".join(word.text for word in words), words, nouns)

    parts = tuple(phrase(part.words) for part in subject.parts)
    return Subject(phrase(subject.owner.words), parts, subject.place, subject.count)


def _run_of(prompt: Prompt, word: Word) -> Run:
    run = range(*(bisect_left(prompt.words, at, key=lambda each: each.start) for at in (word.start, word.end)))
    if not run or prompt.span(run) != word:
        raise GroupsError(f'"{word.text}" is not a word of this prompt at {word.start}. Take words from prompt_words.')
    return run


def _why_unguided(scene: Scene[Word], is_typed: bool, has_cause: bool) -> str:
    if is_typed:
        if not scene.subjects:
            return "The groups say none, so nothing is guided. Empty the groups box for automatic ones."
        return f"The groups name one subject. {_NEEDS} Add a line, or a mark such as @left or @3."
    remedy = "To guide it, write the groups yourself, one subject a line."
    if has_cause and not scene.subjects:
        return remedy
    return f"{'One' if scene.subjects else 'No'} subject was found. {_NEEDS} {remedy}"
