"""The texts that ComfyUI's page can make of a prompt: for each run it drops the comments and picks one of `{a|b}`."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from functools import cached_property

from ..groups import Word, prompt_words

# An open /* takes the rest, so that nothing is scanned twice.
_COMMENT = re.compile(r"//[^\r\n]*|/\*.*?(\*/|\Z)", re.DOTALL)
_MARK = re.compile(r"\\.|[{|}]", re.DOTALL)
_ESCAPED = re.compile(r"\\(?=[{|}])")
# Keeps the work in proportion to the prompt, however many options a choice has.
_MOST_SPELLINGS = 48


class Wildcards:
    """`text` has the first option of each choice. A `literal` prompt comes from another node, and is left as it is."""

    def __init__(self, prompt: str, literal: bool = False) -> None:
        self._source = prompt if literal else _COMMENT.sub(lambda found: found[0] if found[1] == "" else "", prompt)
        # By where a choice opens: the places of its brace, its bars and its end.
        self._choices = {} if literal else _find_choices(self._source)
        self._escapes = set() if literal else {found.start() for found in _ESCAPED.finditer(self._source)}
        self._origins = self._pick({})
        self._tokens: dict[int, list[list[str]]] = {}
        self.text = self._text(self._origins)

    @property
    def has_choices(self) -> bool:
        return any(len(marks) > 2 for marks in self._choices.values())

    def other_picks(self, groups: str) -> Iterator[tuple[str, str]]:
        """Other texts, each with an option that it picks. Those likeliest to break `groups` come first."""
        named = set(re.findall(r"\w+", groups.lower()))

        def order(marks: list[int]) -> list[int]:
            first, *others = (self._option(marks, at).lower().split() for at in range(len(marks) - 1))
            fits = [(bool(words) and named.issuperset(words), len(words) == len(first)) for words in others]
            return [*(at + 1 for at in sorted(range(len(others)), key=fits.__getitem__)), 0]

        orders = {start: order(marks) for start, marks in self._choices.items() if len(marks) > 2}
        for turn in range(max(map(len, orders.values()), default=1) - 1):
            picks = {start: options[turn % len(options)] for start, options in orders.items()}
            changed = [start for start, option in picks.items() if option]
            # The choice to blame is most likely one whose first option the groups name.
            start = min(changed, key=lambda at: named.isdisjoint(self._option(self._choices[at], 0).lower().split()))
            yield self._text(self._pick(picks)), self._option(self._choices[start], picks[start]).strip()

    def spellings(self, word: Word) -> list[str]:
        """What stands in a word's place in the other options: `{red|blue}-haired` gives blue-haired."""
        for at in range(word.start, word.end):
            if marks := self._outermost_at(self._origins[at]):
                end = bisect_right(self._origins, marks[-1])
                from_end = 1 + len(self.text[word.end : end].split()[self.text[word.end : word.end + 1] != " " :])
                before, after = self.text[word.start : at], self.text[end : word.end]
                options = (tokens[-from_end] for tokens in self._option_tokens(marks) if len(tokens) >= from_end)
                return [text for text in dict.fromkeys(before + each + after for each in options) if text != word.text]
        return []

    def _option_tokens(self, marks: list[int]) -> list[list[str]]:
        """The words of each option but the first, those of nested choices too, without their punctuation."""
        if marks[0] not in self._tokens:
            options = list(dict.fromkeys(re.split("[{|}]", self._source[marks[0] + 1 : marks[-1]])))
            spans = ([(token, prompt_words(token)) for token in each.split()] for each in options[1:_MOST_SPELLINGS])
            self._tokens[marks[0]] = [
                ["-".join(word.text for word in words) if token.isascii() else token for token, words in each if words]
                for each in spans
            ]
        return self._tokens[marks[0]]

    @cached_property
    def _outermost(self) -> list[list[int]]:
        found: list[list[int]] = []
        for marks in self._choices.values():
            if len(marks) > 2 and (not found or found[-1][-1] < marks[0]):
                found.append(marks)
        return found

    def _outermost_at(self, place: int) -> list[int] | None:
        at = bisect_right(self._outermost, place, key=lambda marks: marks[0]) - 1
        return self._outermost[at] if at >= 0 and place < self._outermost[at][-1] else None

    def _option(self, marks: list[int], option: int) -> str:
        """Only its start, since nested options would otherwise be read once for each level."""
        start = marks[option] + 1
        return self._source[start : min(marks[option + 1], start + 40)]

    def _pick(self, picks: Mapping[int, int]) -> list[int]:
        """The places in the source of the characters that are left."""
        jumps = {place: place + 1 for place in self._escapes}
        for start, marks in self._choices.items():
            option = picks.get(start, 0)
            jumps[start], jumps[marks[option + 1]] = marks[option] + 1, marks[-1] + 1
        kept, at = [], 0
        while at < len(self._source):
            if at not in jumps:
                kept.append(at)
            at = jumps.get(at, at + 1)
        return kept

    def _text(self, places: list[int]) -> str:
        return "".join(map(self._source.__getitem__, places))


def _find_choices(source: str) -> dict[int, list[int]]:
    choices: dict[int, list[int]] = {}
    unclosed: list[list[int]] = []
    for mark in _MARK.finditer(source):
        if mark[0] == "{":
            unclosed.append(choices.setdefault(mark.start(), [mark.start()]))
        elif unclosed and mark[0] in ("|", "}"):
            (unclosed[-1] if mark[0] == "|" else unclosed.pop()).append(mark.start())
    for marks in unclosed:
        marks.append(len(source))
    return choices
