"""The English word lists, and what a word's ending says about it. There is no list of nouns."""

from collections import defaultdict
from functools import cache
from pathlib import Path

LONGEST_PHRASE = 4

_ABSTRACT_ENDINGS = ("ism", "ness", "ity", "graphy", "punk", "core")
_OPINION_ENDINGS = ("ly", "esque", "istic", "ical", "ous", "ful")


@cache
def _lists() -> dict[str, frozenset[str]]:
    """Each entry, with the names of the lists that have it."""
    entries: dict[str, set[str]] = defaultdict(set)
    for path in Path(__file__).with_name("lists").glob("*.txt"):
        name = ""
        for line in path.read_text(encoding="utf-8").splitlines():
            if line.startswith("["):
                name = line.strip("[]")
            elif not line.startswith("#"):
                for entry in line.split():
                    entries[entry].add(name)
    return {entry: frozenset(names) for entry, names in entries.items()}


def listed(key: str) -> frozenset[str]:
    """The lists that have `key`. A compound's plural is a compound too."""
    if "compound" in _lists().get(key.removesuffix("s"), ()):
        return frozenset({"compound"})
    return _lists().get(key, frozenset())


def classes(key: str) -> frozenset[str]:
    """The lists that have `key`, and the classes that its form suggests. Hyphenated parts are joined by `_`."""
    known = listed(key)
    if "not_a_verb" in known or "compound" in known:
        return known
    if "_" in key and not known:
        return _hyphenated(key.split("_"))
    return known | _inflection(key) | (frozenset() if known else _derivation(key))


def _hyphenated(parts: list[str]) -> frozenset[str]:
    last = classes(parts[-1])
    if last & {"meta", "opinion", "number"} or parts[-1] in ("like", "style", "inspired", "themed"):
        return frozenset({"opinion"})
    if last & {"colour", "material", "look", "ed", "ing"} or parts[-1] in ("old", "length", "tone"):
        return frozenset({"colour" if any("colour" in listed(part) for part in parts) else "look"})
    return last & {"s"}


def _inflection(key: str) -> frozenset[str]:
    if key.endswith("ing") and len(key) > 4:
        return frozenset({"ing"})
    if key.endswith("ed") and len(key) > 3:
        return frozenset({"ed"})
    if key.endswith("s") and not key.endswith(("ss", "us", "is")):
        meta = listed(key[:-1]) & {"meta"}
        stems = key[:-1], key.removesuffix("es"), key.removesuffix("ies") + "y"
        return frozenset({"s"}).union(*(listed(stem) & {"verb", "verb_or_thing"} for stem in stems), meta)
    return frozenset()


def _derivation(key: str) -> frozenset[str]:
    if key.isdigit():
        return frozenset({"number"})
    if any(map(str.isdigit, key)):
        is_head_count = key.lstrip("0123456789").removesuffix("s") in ("girl", "boy", "other", "man", "woman")
        return frozenset({"head_count" if is_head_count else "meta"})
    if len(key) == 1 or key.endswith(_ABSTRACT_ENDINGS):
        return frozenset({"meta"})
    return frozenset({"opinion"} if key.endswith(_OPINION_ENDINGS) else ())
