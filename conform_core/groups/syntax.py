"""The groups text: one group a line, read against a prompt's words and written back."""

import difflib
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate, pairwise

from .words import GroupsError, Word, prompt_words, touch

NO_GROUPS = "none"
MAX_GROUP_WORDS = 256

# Bounds the search for the nearest occurrences, which tries each of the rarest word's.
_MAX_ANCHORS = 50
# A word across a comma or a full stop counts as this many words further away.
_PUNCTUATION_DISTANCE = 4
_PUNCTUATION = re.compile(r"[,.;!?\r\n\uff0c\u3001\u3002]")
_FULL_WIDTH = str.maketrans("\uff03\uff5c\uff0c\uff1b\u3001\u200b", "#|,,, ")
_NUMBERED = re.compile(r"([^#]*)#(\d{1,6})\W*")

# Neighbouring words of the prompt that count as one, by index: `t-shirt` is a run of two.
Run = range


@dataclass(frozen=True)
class _Choice:
    """One spelling that a term accepts, and the occurrence that `#n` forces."""

    text: str
    keys: tuple[str, ...]
    occurrence: int | None


_Term = tuple[_Choice, ...]


class Prompt:
    """A prompt, indexed for reading and writing groups texts."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.words = prompt_words(text)
        self.keys = tuple(word.key for word in self.words)
        self._starts: dict[str, list[int]] = defaultdict(list)
        for index, key in enumerate(self.keys):
            self._starts[key].append(index)
        steps = (
            1 + _PUNCTUATION_DISTANCE * bool(_PUNCTUATION.search(text, left.end, right.start))
            for left, right in pairwise(self.words)
        )
        self._places = list(accumulate(steps, initial=0))

    def span(self, run: Run) -> Word:
        start, end = self.words[run[0]].start, self.words[run[-1]].end
        return Word(self.text[start:end], start, end)

    def runs(self, indices: Iterable[int]) -> list[Run]:
        """The words at `indices` in the prompt's order, joined where they touch."""
        runs: list[Run] = []
        for index in sorted(set(indices)):
            if runs and runs[-1].stop == index and touch(self.text, self.words[index - 1], self.words[index]):
                runs[-1] = range(runs[-1].start, index + 1)
            else:
                runs.append(range(index, index + 1))
        return runs

    def read(self, groups: str) -> list[list[Run]]:
        """Each line's words. No word of the prompt lands in two groups."""
        lines = _parse(groups)
        owners: dict[int, int] = {}
        chosen: dict[int, list[Run]] = {number: [] for number in lines}
        # Forced occurrences go first, so that no earlier line takes them by nearness.
        for forced in (True, False):
            for number, terms in lines.items():
                due = [term for term in terms if all(choice.occurrence for choice in term) == forced]
                for run in self._nearest(due, chosen[number], owners, number):
                    owners.update(dict.fromkeys(run, number))
                    chosen[number].append(run)
        return [
            [part for run in sorted(runs, key=lambda run: run.start) for part in self.runs(run)]
            for runs in chosen.values()
        ]

    def write(self, groups: list[list[Run]]) -> str:
        """A text that `read` turns back into `groups`. It numbers repeated words only if it has to."""
        if not groups:
            return NO_GROUPS
        plain = "\n".join(" ".join(self.span(run).text for run in runs) for runs in groups)
        try:
            if self.read(plain) == groups:
                return plain
        except GroupsError:
            pass
        return "\n".join(" ".join(map(self._numbered, runs)) for runs in groups)

    def _numbered(self, run: Run) -> str:
        keys = self.keys[run.start : run.stop]
        occurrences = self._occurrences(keys)
        needs_number = len(occurrences) > 1 or keys == (NO_GROUPS,)
        return self.span(run).text + (f"#{occurrences.index(run) + 1}" if needs_number else "")

    def _occurrences(self, keys: tuple[str, ...]) -> list[Run]:
        size = len(keys)
        return [range(at, at + size) for at in self._starts.get(keys[0], ()) if self.keys[at : at + size] == keys]

    def _nearest(self, terms: list[_Term], fixed: list[Run], owners: dict[int, int], line: int) -> list[Run]:
        """One free occurrence of each term, as close together as they come. The earliest wins a tie."""
        if not terms:
            return []
        options = [self._free(term, owners, line) for term in terms]
        anchors = fixed[:1] or min(options, key=len)
        if len(anchors) > _MAX_ANCHORS:
            raise GroupsError(
                f"Groups line {line}: each word is in the prompt over {_MAX_ANCHORS} times. Pick one, as in red#2."
            )
        best: tuple[int, list[Run]] | None = None
        for anchor in anchors:
            runs = self._around(anchor, options)
            cost = sum(self._distance(anchor, run) for run in runs)
            if len(runs) == len(terms) and (best is None or cost < best[0]):
                best = cost, runs
        if best is None:
            raise GroupsError(f"Groups line {line} names a word more often than the prompt has it. Remove the repeat.")
        return best[1]

    def _around(self, anchor: Run, options: list[list[Run]]) -> list[Run]:
        runs: list[Run] = []
        used: set[int] = set()
        for candidates in sorted(options, key=len):
            middle = bisect_left(candidates, anchor.start, key=lambda run: run.start)
            sides = range(middle - 1, -1, -1), range(middle, len(candidates))
            nearby = [next((candidates[i] for i in side if used.isdisjoint(candidates[i])), None) for side in sides]
            if any(nearby):
                runs.append(min(filter(None, nearby), key=lambda run: self._distance(anchor, run)))
                used.update(runs[-1])
        return runs

    def _distance(self, one: Run, other: Run) -> int:
        return abs(self._places[one.start] - self._places[other.start])

    def _free(self, term: _Term, owners: dict[int, int], line: int) -> list[Run]:
        found: list[Run] = []
        for choice in term:
            runs = self._occurrences(choice.keys)
            found += runs[choice.occurrence - 1 : choice.occurrence] if choice.occurrence else runs
        name = "|".join(choice.text for choice in term)
        if not found:
            raise GroupsError(f'Groups line {line}: "{name}" is not in the prompt. {self._hint(term)}')
        free = sorted((run for run in found if owners.keys().isdisjoint(run)), key=lambda run: run.start)
        if not free:
            owner = next(owners[index] for index in found[0] if index in owners)
            raise GroupsError(
                f'Groups line {line}: "{name}" already belongs to line {owner}. '
                "A word can be in one group only: remove it here, or write it again in the prompt."
            )
        return free

    def _hint(self, term: _Term) -> str:
        for choice in term:
            if count := len(self._occurrences(choice.keys)):
                return f"The prompt has {count} of that word, so the number after # can be at most {count}."
        if not self.words:
            return "The prompt has no words: write it first."
        keys = [key for choice in term for key in choice.keys]
        missing = next((key for key in keys if key not in self._starts), keys[0])
        nearest = difflib.get_close_matches(missing[:64], list(self._starts), n=1, cutoff=0)[0]
        return f'The nearest word is "{self.words[self._starts[nearest][0]].text}". Correct it or remove it.'


def _parse(groups: str) -> dict[int, list[_Term]]:
    """The terms of each line that has any, by line number."""
    words = prompt_words(groups)
    if [word.key for word in words] == [NO_GROUPS]:
        return {}
    lines: dict[int, list[_Term]] = {}
    for number, line in enumerate(groups.translate(_FULL_WIDTH).splitlines(), 1):
        line = re.sub(r" ?([|#]) ?", r"\1", " ".join(line.split()))
        for written in re.split(r"[ ,;]", line):
            choices = (_parse_choice(text, number) for text in written.split("|"))
            if term := tuple(choice for choice in choices if choice.keys):
                lines.setdefault(number, []).append(term)
    if (
        count := sum(len(choice.keys) for terms in lines.values() for term in terms for choice in term)
    ) > MAX_GROUP_WORDS:
        raise GroupsError(f"The groups name {count:,} words, and the limit is {MAX_GROUP_WORDS}. Keep the main ones.")
    return lines


def _parse_choice(text: str, line: int) -> _Choice:
    numbered = _NUMBERED.fullmatch(text)
    keys = tuple(word.key for word in prompt_words(numbered[1] if numbered else text))
    if "#" in text and not (numbered and keys and int(numbered[2])):
        raise GroupsError(
            f'Groups line {line}: "{text}" needs a word before # and a number from 1 after it, as in red#2.'
        )
    return _Choice(text, keys, int(numbered[2]) if numbered else None)
