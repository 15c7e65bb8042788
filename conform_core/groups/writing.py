"""Writes subjects down as a groups text that reads back as the same subjects."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from ..scene import Subject
from .contradictions import contradictions
from .matching import match_lines
from .prompt import Prompt, Run
from .reading import Reading
from .syntax import NO_GROUPS, parse_groups
from .words import Word, prompt_words

_ROUNDS = 3


@dataclass
class Writer:
    prompt: Prompt
    reading: Reading
    starred: bool = False
    alternatives: Callable[[Word], Iterable[str]] = lambda word: ()

    def write(self, subjects: Sequence[Subject[Run]]) -> str:
        """Numbers a word only where it would be refused or taken for another."""
        if not subjects:
            return NO_GROUPS
        found = (each for subject in subjects for each in contradictions(self.prompt, self.reading, subject))
        numbered = {contradiction.runs[0] for contradiction in found}
        if [self.prompt.spelling(run) for subject in subjects for run in subject.words] == [(NO_GROUPS,)]:
            numbered.update(subjects[0].words)
        for _ in range(_ROUNDS):
            text = "\n".join(self._line(subject, numbered) for subject in subjects)
            if not (misread := self._misread(text, subjects)):
                return text
            numbered.update(filter(self._is_repeated, misread))
        numbered.update(run for subject in subjects for run in subject.words)
        return "\n".join(self._line(subject, numbered) for subject in subjects)

    def _misread(self, text: str, subjects: Sequence[Subject[Run]]) -> list[Run]:
        read = match_lines(self.prompt, self.reading, parse_groups(text), strict=False)
        wanted, got = ([phrase.words for subject in some for phrase in subject.phrases] for some in (subjects, read))
        pairs = zip_longest(wanted, got, fillvalue=())
        return [run for runs, others in pairs if set().union(*runs) != set().union(*others) for run in runs]

    def _line(self, subject: Subject[Run], numbered: set[Run]) -> str:
        owner, *parts = (self._pattern(phrase.words, numbered) for phrase in (subject.owner, *subject.parts))
        marks = [f"@{mark}" for mark in (*subject.place, subject.count) if mark]
        return " ".join([f"{owner}: {'; '.join(parts)}" if parts else owner, *marks])

    def _pattern(self, runs: Sequence[Run], numbered: set[Run]) -> str:
        described = self.reading.described(runs)
        if self.starred and described and described <= set().union(*runs):
            kept = (run for run in runs if run[-1] in self.reading.named_at or not described.issuperset(run))
            return " ".join(["*", *(self._term(run, run in numbered) for run in kept)])
        return " ".join(self._term(run, run in numbered) for run in runs)

    def _term(self, run: Run, is_numbered: bool) -> str:
        word = self.prompt.span(run)
        spellings = [(word.text, self.prompt.spelling(run))]
        spellings += [(text, tuple(each.key for each in prompt_words(text))) for text in self.alternatives(word)]
        return "|".join(
            f"{text}#{self.prompt.ordinal(keys, run.start)}" if is_numbered and keys else text
            for text, keys in spellings
        )

    def _is_repeated(self, run: Run) -> bool:
        return len(self.prompt.occurrences(self.prompt.spelling(run))) > 1
