"""Cuts a prompt into terms: words and set phrases with their word classes, and the punctuation between them."""

import re
import unicodedata
from dataclasses import dataclass, replace
from itertools import pairwise

from ..scene import Place
from .hidden import BREAK, HIDDEN
from .lexicon import BEINGS, GRAMMAR, KINDS, LONGEST_PHRASE, classes, is_hex_colour, is_set_phrase
from .places import LONGEST_PLACE, placing
from .prompt import Prompt
from .words import touch

_FULL_STOP = re.compile(r"[.!?;\u3002]")
_COMMA = re.compile(r"[,:/\[\]\u2013\u2014\uff0c\u3001]|\s-|-\s")
_BREAK = re.compile(f"[|\r\n{BREAK}]")
_NEVER_LAST = ("determiner", "conjunction", "copula", "made_of", "preposition", "owning", "colour")
_AFTER_PLACE = ("mostly_verb", "determiner", "copula", "preposition", "conjunction", "clause", "stance", "ing")
BEFORE_NAMES = ("named", "called", "beside", "next_to", "behind")
_APOSTROPHES = ("'", "\u2019")
_CONTRACTIONS = {"s": "copula", "re": "copula", "t": "negation"}
_LONGEST_COMPOUND = 6


@dataclass(frozen=True)
class Term:
    """`words` are indices into the prompt's words. Punctuation has none."""

    key: str
    words: range
    classes: frozenset[str]
    place: tuple[Place, ...] = ()

    def is_a(self, *names: str) -> bool:
        return not self.classes.isdisjoint(names)


COMMA = Term(",", range(0), frozenset({"mark"}))
FULL_STOP = Term(".", range(0), frozenset({"mark"}))
# A new line, BREAK or |.
SECTION = Term("|", range(0), frozenset({"mark"}))


def split_terms(prompt: Prompt, visible: str) -> list[Term]:
    """The terms of `visible`, which is the prompt with some of it hidden. They end in a full stop."""
    terms: list[Term] = []
    for gap, stretch in _stretches(prompt, visible):
        # A line that ends in "a" or "with" was only wrapped.
        if not (gap.isspace() and terms and terms[-1].is_a(*_NEVER_LAST)):
            marks = (FULL_STOP, _FULL_STOP), (SECTION, _BREAK)
            terms += [mark for mark, pattern in marks if pattern.search(gap)] or [COMMA if terms else FULL_STOP]
        at = stretch.start
        while at < stretch.stop:
            terms.append(_place(prompt, at, stretch) or _word(prompt, range(at, stretch.stop)))
            at = terms[-1].words.stop
    return _with_names(prompt, [*terms, FULL_STOP])


def _stretches(prompt: Prompt, visible: str) -> list[tuple[str, range]]:
    """The visible words between punctuation, each stretch with the gap before it."""
    stretches: list[tuple[str, range]] = []
    end = 0
    for index, word in enumerate(prompt.words):
        if visible[word.start] not in (HIDDEN, BREAK, ","):
            gap, end = visible[end : word.start], word.end
            is_cut = gap != " " and any(pattern.search(gap) for pattern in (_FULL_STOP, _COMMA, _BREAK))
            if stretches and stretches[-1][1].stop == index and not is_cut:
                stretches[-1] = stretches[-1][0], range(stretches[-1][1].start, index + 1)
            else:
                stretches.append((gap if is_cut or not stretches else " " + HIDDEN, range(index, index + 1)))
    return stretches


def _place(prompt: Prompt, start: int, stretch: range) -> Term | None:
    found = placing(prompt.keys[start : min(start + LONGEST_PLACE, stretch.stop)])
    if not found or _is_hyphenated(prompt, end := start + found.size, stretch):
        return None
    following = classes(prompt.keys[end]) if end in stretch else frozenset()
    if found.kind == "side":  # "left girl", or a tag of its own
        is_place = found.place[-1] not in ("top", "bottom") and ("person" in following or range(start, end) == stretch)
    else:  # but not "in the right hand"
        is_place = found.kind == "relation" or following.isdisjoint(KINDS) or not following.isdisjoint(_AFTER_PLACE)
    return Term(prompt.keys[start], range(start, end), frozenset({found.kind}), found.place) if is_place else None


def _word(prompt: Prompt, rest: range) -> Term:
    """The listed phrase or the word that `rest` starts with, and whatever hyphens join to it."""
    start, words = rest.start, prompt.words
    stops = range(min(start + LONGEST_PHRASE, rest.stop), start + 1, -1)
    end = next((stop for stop in stops if is_set_phrase("_".join(prompt.keys[start:stop]))), start + 1)
    while _is_hyphenated(prompt, end, rest) and end - start < _LONGEST_COMPOUND:
        end += 1
    key, before = "_".join(prompt.keys[start:end]), prompt.text[max(words[start].start - 1, 0) : words[start].start]
    if before == "#" and is_hex_colour(key):
        names = frozenset({"colour"})
    elif start and before in _APOSTROPHES and len(key) < 3:
        is_genitive = key == "s" and classes(prompt.keys[start - 1]).isdisjoint(("pronoun", "clause"))
        names = frozenset({"determiner", "genitive"} if is_genitive else {_CONTRACTIONS.get(key, "filler")})
    elif not _is_latin(key):
        names = frozenset({"unreadable" if key[:1].isalnum() else "filler"})
    else:
        names = classes(key)
    return Term(key, range(start, end), names)


def _is_hyphenated(prompt: Prompt, index: int, rest: range) -> bool:
    """Whether a hyphen joins the word at `index` to the one before."""
    return (
        index in rest
        and (pair := prompt.words[index - 1 : index + 1])[0].end < pair[1].start
        and touch(prompt.text, *pair)
    )


def _with_names(prompt: Prompt, terms: list[Term]) -> list[Term]:
    """A word with a capital and no article that has or wears something is a name throughout, be it Rose or Amber."""

    def is_capitalised(term: Term) -> bool:
        return bool(term.words) and prompt.words[term.words.start].text.istitle()

    def is_name(before: Term, term: Term, after: Term) -> bool:
        if not is_capitalised(term) or is_capitalised(after) or term.is_a("s", *BEINGS, *GRAMMAR):
            return False
        is_owner = after.is_a("owning") and not after.is_a("ing") and before.is_a("mark", "conjunction", "clause")
        return is_owner or (before.key in BEFORE_NAMES and not is_capitalised(before))

    names = {term.key for (before, term), (_, after) in pairwise(pairwise(terms)) if is_name(before, term, after)}
    return [
        replace(term, classes=frozenset()) if term.key in names and is_capitalised(term) else term for term in terms
    ]


def _is_latin(key: str) -> bool:
    return key.isascii() or all(c.isascii() or unicodedata.name(c, "").startswith("LATIN") for c in key)
