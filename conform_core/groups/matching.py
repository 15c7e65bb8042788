"""Finds the words of the prompt that each line of a groups text means. No word is taken twice."""

import heapq
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice

from ..scene import Phrase, Subject
from .contradictions import Contradiction, stray_attributes, stray_part, wrong_marks
from .prompt import Prompt, Run
from .reading import Reading
from .spelling import nearest_spelling
from .syntax import Choice, Line, Pattern, Term, check_size
from .words import GroupsError

# Bounds the search for the nearest occurrences, which tries each of the rarest word's.
_MAX_ANCHORS = 50
_MAX_TRIES = 600
# Further than any two words are apart.
_FAR = 100_000


@dataclass
class _Slot:
    line: int
    pattern: Pattern
    owner: "_Slot | None"
    runs: list[Run] = field(default_factory=list)


def match_lines(prompt: Prompt, reading: Reading, lines: list[Line], strict: bool) -> list[Subject[Run]]:
    """The lines' subjects. What is missing, taken or against the prompt is refused if `strict`, or left out."""
    matcher = _Matcher(prompt, reading, strict)
    owners = [_Slot(line.number, line.owner, None) for line in lines]
    parts = [[_Slot(owner.line, part, owner) for part in line.parts] for line, owner in zip(lines, owners, strict=True)]
    slots = [*owners, *chain.from_iterable(parts)]
    # Forced occurrences go first, so that no earlier line takes them by nearness. A star takes what is left.
    for slot in slots:
        matcher.take_nearest(slot, [term for term in slot.pattern.terms if _is_forced(term)])
    matcher.forced.update(matcher.taken)
    for slot in slots:
        matcher.take_nearest(slot, [term for term in slot.pattern.terms if not _is_forced(term)])
        matcher.release(slot, stray_attributes(prompt, reading, slot.runs))
        matcher.release(slot, stray_part(prompt, reading, slot.owner.runs if slot.owner else (), slot.runs))
    for slot in slots:
        if slot.pattern.starred:
            matcher.take(slot, prompt.runs(reading.described(slot.runs) - matcher.taken.keys()))
            check_size(len(matcher.taken), slot.line)

    def phrase(slot: _Slot) -> Phrase[Run]:
        return Phrase(words=tuple(part for run in slot.runs for part in prompt.runs(run)))

    subjects = []
    for line, owner, own in zip(lines, owners, parts, strict=True):
        subject = Subject(phrase(owner), tuple(phrase(part) for part in own if part.runs), line.place, line.count)
        if matcher.unforced(line.number, wrong_marks(prompt, reading, subject)):
            subject = Subject(subject.owner, subject.parts)
        subjects.append(subject)
    return [subject for subject in subjects if subject.words]


def _is_forced(term: Term) -> bool:
    return all(choice.occurrence for choice in term)


def _name(term: Term) -> str:
    return "|".join(choice.text for choice in term)


class _Matcher:
    def __init__(self, prompt: Prompt, reading: Reading, strict: bool) -> None:
        self.prompt, self.reading, self.strict = prompt, reading, strict
        self.taken: dict[int, int] = {}  # by a word's index, the line that has it
        self.forced: set[int] = set()

    def take(self, slot: _Slot, runs: list[Run]) -> None:
        slot.runs = sorted([*slot.runs, *runs], key=lambda run: run.start)
        self.taken.update(dict.fromkeys(chain.from_iterable(runs), slot.line))

    def release(self, slot: _Slot, found: Iterable[Contradiction]) -> None:
        for run in self.unforced(slot.line, found):
            slot.runs.remove(run)
            for index in run:
                del self.taken[index]

    def unforced(self, line: int, found: Iterable[Contradiction]) -> set[Run]:
        """The words of the contradictions that no `#` forces."""
        unforced = [each for each in found if self.forced.isdisjoint(run.start for run in each.runs)]
        if unforced and self.strict:
            run = unforced[0].runs[0]
            word, number = self.prompt.span(run).text, self.prompt.ordinal(self.prompt.spelling(run), run.start)
            raise GroupsError(f"{unforced[0].problem}, or write {word}#{number} to force it.", line, word)
        return {run for each in unforced for run in each.runs}

    def take_nearest(self, slot: _Slot, terms: list[Term]) -> None:
        """Takes a free occurrence of each term, as close together as they come. The earliest wins a tie."""
        wanted = Counter(terms)
        options = {term: free for term in wanted if (free := self._first_free(term, slot.line))}
        if not options:
            return
        rarest_first = sorted(options, key=lambda term: len(options[term]))
        anchors = slot.runs[:1] or options[rarest_first[0]]
        if len(anchors) > _MAX_ANCHORS and self.strict:
            message = f"each word is in the prompt over {_MAX_ANCHORS} times. Pick one, as in red#2."
            raise GroupsError(message, slot.line)

        def fit(anchor: Run) -> tuple[tuple[int, ...], list[Run]]:
            runs = self._around(anchor, [(term, wanted[term]) for term in rarest_first])
            spread = sum(self._distance(anchor, run) for run in runs)
            return (-len(runs), *self._fit(slot, [*slot.runs, *runs], spread)), runs

        _, runs = min(map(fit, anchors[: max(1, _MAX_TRIES // sum(map(len, terms)))]), key=lambda option: option[0])
        if len(runs) < len(terms) and self.strict:
            raise GroupsError("it names a word more often than the prompt has it. Remove the repeat.", slot.line)
        self.take(slot, runs)

    def _fit(self, slot: _Slot, runs: list[Run], spread: int) -> tuple[bool, int, int]:
        """Lower is better. A part is best one that the prompt gives to its owner, or else the next after it."""
        if not (slot.owner and slot.owner.runs):
            return False, spread, 0
        owners = {thing.itself for thing in self.reading.named(slot.owner.runs)}
        is_owned = any(thing.itself.owner in owners for thing in self.reading.named(runs))
        owner, part = slot.owner.runs[0].start, runs[0].start
        return not is_owned, spread, self.prompt.distance(owner, part) + _FAR * (part < owner)

    def _around(self, anchor: Run, wanted: list[tuple[Term, int]]) -> list[Run]:
        thing = self.reading.thing_at.get(anchor.start)
        runs: list[Run] = []
        used: set[int] = set()
        for term, times in wanted:
            streams = [
                stream for choice in term for stream in self._outwards(choice, anchor, thing.words if thing else [])
            ]
            nearest = heapq.merge(*streams, key=lambda run: (self._distance(anchor, run), run.start))
            for run in islice((run for run in nearest if used.isdisjoint(run)), times):
                runs.append(run)
                used.update(run)
        return runs

    def _outwards(self, choice: Choice, anchor: Run, related: list[int]) -> Iterator[Iterator[Run]]:
        """The free occurrences among the `related` words, those before the anchor, and those after: nearest first."""
        starts = self._starts(choice)
        if not starts:
            return
        middle = bisect_left(starts, anchor.start)
        own = [] if choice.occurrence else [at for at in related if self.prompt.keys[at] == choice.keys[0]]
        yield self._free(choice, (at for at in own if self.prompt.keys[at : at + len(choice.keys)] == choice.keys))
        yield self._free(choice, (starts[at] for at in range(middle - 1, -1, -1)))
        yield self._free(choice, (starts[at] for at in range(middle, len(starts))))

    def _distance(self, anchor: Run, run: Run) -> int:
        """Words that the prompt says of one thing are as near as words come."""
        thing = self.reading.thing_at.get(anchor.start)
        distance = self.prompt.distance(anchor.start, run.start)
        return distance if thing and thing is self.reading.thing_at.get(run.start) else distance + 2 * bool(distance)

    def _starts(self, choice: Choice) -> list[int]:
        starts = self.prompt.occurrences(choice.keys)
        return starts[choice.occurrence - 1 : choice.occurrence] if choice.occurrence else starts

    def _free(self, choice: Choice, starts: Iterator[int]) -> Iterator[Run]:
        runs = (range(start, start + len(choice.keys)) for start in starts)
        return (run for run in runs if self.taken.keys().isdisjoint(run))

    def _first_free(self, term: Term, line: int) -> list[Run]:
        """The term's free occurrences in the prompt's order, up to one more than are ever tried."""
        each = (self._free(choice, iter(self._starts(choice))) for choice in term)
        free = list(islice(heapq.merge(*each, key=lambda run: run.start), _MAX_ANCHORS + 1))
        if free or not self.strict:
            return free
        for choice in term:
            for start in self._starts(choice):
                other = next(self.taken[at] for at in range(start, start + len(choice.keys)) if at in self.taken)
                remedy = "A word can be in one group only: remove it here, or write it again in the prompt."
                raise GroupsError(f'"{_name(term)}" already belongs to line {other}. {remedy}', line, _name(term))
        raise GroupsError(f'"{_name(term)}" is not in the prompt. {self._hint(term)}', line, _name(term))

    def _hint(self, term: Term) -> str:
        for choice in term:
            if count := len(self.prompt.occurrences(choice.keys)):
                return f"The prompt has {count} of that word, so the number after # can be at most {count}."
        if not self.prompt.words:
            return "The prompt has no words: write it first."
        keys = [key for choice in term for key in choice.keys]
        missing = next((key for key in keys if key not in self.prompt.indices), keys[0])
        if nearest := nearest_spelling(missing, self.prompt.indices):
            word = self.prompt.words[self.prompt.indices[nearest][0]]
            return f'The nearest word is "{word.text}". Correct it or remove it.'
        return "Correct it or remove it. A * before a noun takes whatever describes it, as in: * lamp"
