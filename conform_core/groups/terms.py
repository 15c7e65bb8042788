"""Cuts a prompt into terms: words and set phrases with their word classes, and the punctuation between them."""

import re
import unicodedata
from dataclasses import dataclass

from .lexicon import LONGEST_PHRASE, classes, listed
from .prompt import Prompt
from .words import touch, without_markup

_FULL_STOP = re.compile(r"[.!?;\u3002]")
_COMMA = re.compile(r"[,:|/\r\n\u2013\u2014\uff0c\u3001]|\s-|-\s")
# Lettering in quotes, and a booru tag's \(series\), are not things of their own.
_ASIDE = re.compile(r'(?<=\w)(?:[ ,:]+["\u201c][^"\u201c\u201d\n]*["\u201d]|[ _]?\\\([^()\n]*\\\))')
_NEVER_LAST = ("singular", "determiner", "conjunction", "copula", "made_of", "preposition")
_APOSTROPHES = ("'", "\u2019")


@dataclass(frozen=True)
class Term:
    """`words` are indices into the prompt's words. Punctuation has none."""

    key: str
    words: range
    classes: frozenset[str]

    def is_a(self, *names: str) -> bool:
        return not self.classes.isdisjoint(names)


COMMA = Term(",", range(0), frozenset({"comma"}))
FULL_STOP = Term(".", range(0), frozenset({"full_stop"}))


def split_terms(prompt: Prompt) -> list[Term]:
    plain = _ASIDE.sub(lambda aside: "\0" * len(aside[0]), without_markup(prompt.text))
    words = prompt.words
    gaps = [plain[words[at - 1].end if at else 0 : word.start] for at, word in enumerate(words)]
    marks = [FULL_STOP if _FULL_STOP.search(gap) else COMMA if _COMMA.search(gap) else None for gap in gaps]

    terms: list[Term] = []
    at = 0
    while at < len(words):
        # A line that ends in "a" or "with" was only wrapped.
        is_wrapped = gaps[at].isspace() and bool(terms) and terms[-1].is_a(*_NEVER_LAST)
        if (mark := marks[at]) and not is_wrapped:
            terms.append(mark)
        end = _term_end(prompt, marks, at)
        key = "_".join(prompt.keys[at:end])
        if plain[words[at].start] == "\0":
            found = frozenset({"filler"})
        elif at and gaps[at] in _APOSTROPHES and len(key) < 3:
            found = frozenset({"determiner" if key == "s" else "filler"})
        elif not _is_latin(key):
            found = frozenset({"unreadable" if key[:1].isalnum() else "filler"})
        else:
            found = classes(key)
        terms.append(Term(key, range(at, end), found))
        at = end
    return [*terms, FULL_STOP]


def _term_end(prompt: Prompt, marks: list[Term | None], start: int) -> int:
    """The end of the longest listed phrase from `start`, and of whatever a hyphen joins to it."""
    words, end = prompt.words, start + 1
    for stop in range(start + 2, min(start + LONGEST_PHRASE, len(words)) + 1):
        if marks[stop - 1]:
            break
        if listed("_".join(prompt.keys[start:stop])):
            end = stop
    while end < len(words) and words[end - 1].end < words[end].start and touch(prompt.text, words[end - 1], words[end]):
        end += 1
    return end


def _is_latin(key: str) -> bool:
    return key.isascii() or all(c.isascii() or unicodedata.name(c, "").startswith("LATIN") for c in key)
