"""A prompt's words, indexed so that they can be found by spelling and by nearness."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import accumulate, pairwise

from .words import Word, prompt_words, touch

# A word across a comma or a full stop counts as this many words further away.
_PUNCTUATION_DISTANCE = 4
_PUNCTUATION = re.compile(r"[,.;!?\r\n\uff0c\u3001\u3002]")

# Neighbouring words of the prompt that count as one, by index: `t-shirt` is a run of two.
Run = range


class Prompt:
    def __init__(self, text: str) -> None:
        self.text = text
        self.words = prompt_words(text)
        self.keys = tuple(word.key for word in self.words)
        self.indices: dict[str, list[int]] = defaultdict(list)
        for index, key in enumerate(self.keys):
            self.indices[key].append(index)
        self._occurrences: dict[tuple[str, ...], list[int]] = {}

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

    def spelling(self, run: Run) -> tuple[str, ...]:
        return self.keys[run.start : run.stop]

    def quote(self, indices: Iterable[int]) -> str:
        return " ".join(self.span(run).text for run in self.runs(indices))

    def occurrences(self, keys: tuple[str, ...]) -> list[int]:
        """Where these words stand in a row, by the index of the first."""
        if keys not in self._occurrences:
            offset = min(range(len(keys)), key=lambda at: len(self.indices.get(keys[at], ())))
            starts = (index - offset for index in self.indices.get(keys[offset], ()) if index >= offset)
            self._occurrences[keys] = [at for at in starts if self.keys[at : at + len(keys)] == keys]
        return self._occurrences[keys]

    def ordinal(self, keys: tuple[str, ...], start: int) -> int:
        """Which occurrence of these words, from 1, one at `start` would be."""
        return bisect_left(self.occurrences(keys), start) + 1

    def distance(self, one: int, other: int) -> int:
        return abs(self._places[one] - self._places[other])

    @cached_property
    def _places(self) -> list[int]:
        steps = (
            1 + _PUNCTUATION_DISTANCE * bool(_PUNCTUATION.search(self.text, left.end, right.start))
            for left, right in pairwise(self.words)
        )
        return list(accumulate(steps, initial=0))
