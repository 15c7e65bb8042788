"""What other packs' encoders make of a prompt before they tokenize it. Each is a guess, to be checked by content."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ....conform_core.groups import Word

# This line stands where Conditioning (Concat) joined two prompts.
CONCAT = re.compile(r"\r?\n[ \t]*CONCAT[ \t]*\r?\n")
# These start a new chunk of tokens, or a new entry.
BREAKS = re.compile(r"\s*\b(?:BREAK|AND|CAT|COUPLE)\b\s*")
# <lora:name:0.8>, STYLE(A1111), and a weight, which each pack applies in its own way.
SYNTAX = re.compile(r"<\w+:[^<>]*>|\b[A-Z_]{3,}\([^()]*\)|: ?-?\d*\.?\d+(?=\))")
# [before:after:0.3] and [after:0.3]
SCHEDULE = re.compile(r"\[(?:(?P<before>[^\[\]:]*):)?(?P<after>[^\[\]:]*): ?\d*\.?\d+ ?\]")


@dataclass(frozen=True)
class Passage:
    """Some of a prompt's characters. `origins` holds each one's index in the prompt."""

    text: str
    origins: tuple[int, ...]

    @classmethod
    def whole(cls, text: str) -> "Passage":
        return cls(text, tuple(range(len(text))))

    def keeping(self, indices: Iterable[int]) -> "Passage":
        kept = list(indices)
        return Passage("".join(self.text[at] for at in kept), tuple(self.origins[at] for at in kept))

    def split(self, pattern: re.Pattern[str]) -> list["Passage"]:
        edges = [0, *(edge for match in pattern.finditer(self.text) for edge in match.span()), len(self.text)]
        return [self.keeping(range(start, end)) for start, end in zip(edges[::2], edges[1::2], strict=True)]

    def without(self, pattern: re.Pattern[str], but: str = "") -> "Passage":
        """With each match cut out, or cut down to its group named `but`, and no space at either end."""
        cut: set[int] = set()
        for match in pattern.finditer(self.text):
            cut |= set(range(*match.span())) - set(range(*match.span(but)) if but else ())
        rest = self.keeping(at for at in range(len(self.text)) if at not in cut)
        return rest.keeping(range(len(rest.text) - len(rest.text.lstrip()), len(rest.text.rstrip())))

    def rewrites(self) -> list["Passage"]:
        """The passage as it is, and then as an encoder that knows the syntax reads it."""
        plain = self.without(SYNTAX)
        return list(dict.fromkeys([self, plain.without(SCHEDULE, "before"), plain.without(SCHEDULE, "after")]))

    def holding(self, words: Iterable[Word]) -> dict[Word, Word]:
        """Those of the prompt's words that it holds whole, each as a word of its own text."""
        index = {origin: at for at, origin in enumerate(self.origins)}
        held = (word for word in words if all(origin in index for origin in range(word.start, word.end)))
        return {word: Word(word.text, index[word.start], index[word.end - 1] + 1) for word in held}
