"""What each English word can be: WordNet's classes, our own lists over them, and what a word's ending says."""

import re
from functools import cache, lru_cache
from pathlib import Path

LISTS = Path(__file__).with_name("lists")
LONGEST_PHRASE = 4

BEINGS = ("person", "animal")
WORN = ("body", "garment")
VISIBLE = (*BEINGS, *WORN, "thing", "building")
KINDS = (*VISIBLE, "place", "stuff", "abstract")
ATTRIBUTES = ("colour", "material", "look")
GRAMMAR = (
    *("determiner", "number", "conjunction", "clause", "pronoun", "copula", "made_of", "preposition", "negation"),
    *("filler", "mark", "unreadable", "position", "relation", "side"),
)

_NONE: frozenset[str] = frozenset()
_VERB = frozenset({"verb", "mostly_verb"})
_ENDINGS = {
    "abstract": ("ism", "ness", "ity", "graphy", "punk", "core", "tion", "sion", "ment", "logy", "ance", "ence", "sis"),
    "adjective": ("esque", "ic", "ical", "ous", "ful", "less", "able", "ible", "ive", "ial", "ional", "like", "ish"),
    "adverb": ("ly",),
    "garment": ("suit", "wear", "dress", "shirt", "skirt", "coat"),
}
_IRREGULAR_PLURALS = {"men": "man", "children": "child", "people": "person", "mice": "mouse", "geese": "goose"}
_IRREGULAR_PLURALS |= {"feet": "foot", "teeth": "tooth", "cacti": "cactus", "oxen": "ox", "leaves": "leaf"}
_HEAD_COUNT = re.compile(r"\d(girl|boy|other|man|men|woman|women|male|female)s?")
_HEX_COLOUR = re.compile(r"[0-9a-f]{6}")


@cache
def _entries() -> dict[str, frozenset[str]]:
    """Read at the first prompt, not at import. Where our lists give a word a kind, it replaces WordNet's."""
    entries = {word: names for names, words in _sections(LISTS / "wordnet.txt") for word in words}
    own: dict[str, frozenset[str]] = {}
    for path in sorted(set(LISTS.glob("*.txt")) - {LISTS / "wordnet.txt"}):
        for names, words in _sections(path):
            own |= {word: own.get(word, _NONE) | names for word in words}
    for word, names in own.items():
        known = entries.get(word, classes_by_ending(word)) if names.isdisjoint(GRAMMAR) else _NONE
        is_replaced = names & set(KINDS) or ("colour" in names and "also_thing" not in names)
        entries[word] = names | (known & {"verb"} if is_replaced else known)
    return entries


def _sections(path: Path) -> list[tuple[frozenset[str], list[str]]]:
    text = re.sub(r"(?m)^#.*", "", path.read_text(encoding="utf-8"))
    return [(frozenset(names.split()), words.split()) for names, words in re.findall(r"\[(.*)\]([^\[]*)", text)]


def listed(key: str) -> frozenset[str]:
    return _entries().get(key, _NONE)


def is_set_phrase(key: str) -> bool:
    """Whether several words, joined by `_`, are listed as one."""
    return bool(listed(key) or (key[-1] == "s" and listed(singular(key))))


def singular(key: str) -> str:
    """The word without its -s, which for a verb is its plain form."""
    if key in _IRREGULAR_PLURALS:
        return _IRREGULAR_PLURALS[key]
    if key.endswith("men") and listed(key[:-2] + "an"):
        return key[:-2] + "an"
    if (
        not key.endswith("s")
        or key.endswith(("ss", "ous", "sis"))
        or (key.endswith(("us", "is", "as", "ns", "os")) and listed(key))
    ):
        return key
    stems = [key[: -2 if key.endswith("sses") else -1], key.removesuffix("es"), key.removesuffix("ies") + "y"]
    stems += (
        [key[:-3] + "f", key[:-3] + "fe"] if key.endswith(("lves", "ives", "oaves", "ieves", "ooves", "arves")) else []
    )
    stems = [stem for stem in stems if stem != key and listed(stem)]
    return next((stem for stem in stems if not listed(stem).isdisjoint(VISIBLE)), stems[0] if stems else key[:-1])


@lru_cache(maxsize=4096)
def classes(key: str) -> frozenset[str]:
    """The lists that have `key`, and the classes that its form suggests. Hyphenated parts are joined by `_`."""
    known = listed(key)
    if "_" in key and not is_set_phrase(key):
        return _hyphenated(key.split("_"))
    if not key.isalpha() and "_" not in key:
        return known or _with_digits(key)
    if known.isdisjoint(GRAMMAR) and (stem := singular(key)) != key:
        inherited = (listed(stem) or classes_by_ending(stem)) - {"adjective", "adverb", *ATTRIBUTES}
        is_own_word = "s" in known or (bool(known) and inherited.isdisjoint(KINDS))
        return (known | (inherited & {*_VERB, "owning"}) if is_own_word else inherited | known.difference(KINDS)) | {
            "s"
        }
    if (ending := _participle_ending(key)) and (_is_verb_form(key, ending) or not known):
        return known | {ending}
    return known or classes_by_ending(key)


def classes_by_ending(key: str) -> frozenset[str]:
    if len(key) == 1:
        return frozenset({"abstract"})
    return frozenset(name for name, endings in _ENDINGS.items() if len(key) > 5 and key.endswith(endings))


def is_hex_colour(key: str) -> bool:
    return bool(_HEX_COLOUR.fullmatch(key))


def _participle_ending(key: str) -> str | None:
    return next((ending for ending in ("ing", "ed") if key.endswith(ending) and len(key) > len(ending) + 1), None)


def _is_verb_form(key: str, ending: str) -> bool:
    stem = key.removesuffix(ending)
    stems = (stem, stem + "e", stem[:-1] * (stem[-1] == stem[-2]), stem[:-1] + {"i": "y", "y": "ie"}.get(stem[-1], "?"))
    return any("verb" in listed(each) for each in stems)


def _hyphenated(parts: list[str]) -> frozenset[str]:
    last = classes(parts[-1])
    if parts[-1] in ("like", "style", "inspired", "themed", "lit") or "number" in last:
        return frozenset({"adjective"})
    if last & set(ATTRIBUTES) or parts[-1].endswith("ed") or parts[-1] in ("old", "length", "tone"):
        return frozenset({"colour" if any("colour" in listed(part) for part in parts) else "look"})
    return frozenset({"adjective"}) if last.isdisjoint(VISIBLE) else last & {"s", *VISIBLE}


def _with_digits(key: str) -> frozenset[str]:
    if count := _HEAD_COUNT.fullmatch(key):
        return listed(singular(count[1])) & {"female", "male"} | {"head_count", "person"}
    return frozenset({"number" if key.isdecimal() else "abstract"})
