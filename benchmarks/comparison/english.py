"""Just enough English to write prompts and questions: articles, plurals, numbers and colours."""

import re

from conform_core.groups.words import without_markup

COLOURS = ("black", "blue", "brown", "gray", "green", "orange", "pink", "purple", "red", "white", "yellow")
NUMBERS = (
    *("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"),
    *("thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen", "twenty"),
)

_ALWAYS_PLURAL = (
    *("binoculars", "clothes", "fries", "glasses", "goggles", "headphones", "jeans", "pants", "pliers", "scissors"),
    *("shorts", "skis", "stairs", "sunglasses", "eyeglasses", "tongs", "trousers"),
)
_UNCHANGED = (*_ALWAYS_PLURAL, "bison", "cattle", "deer", "fish", "goldfish", "jellyfish", "moose", "sheep", "shrimp")
# Whatever the rules below would get wrong in either direction.
_PLURALS = {
    **{"child": "children", "foot": "feet", "goose": "geese", "mouse": "mice", "person": "people", "tooth": "teeth"},
    **{"cactus": "cacti", "ox": "oxen", "knife": "knives"},
    **{noun: noun[:-2] + "en" for noun in ("man", "woman", "fisherman", "gentleman", "policeman", "snowman")},
    **{noun: noun[:-1] + "ves" for noun in ("bookshelf", "calf", "elf", "leaf", "loaf", "scarf", "shelf", "wolf")},
    **{noun: noun + "es" for noun in ("bus", "canvas", "lens", "octopus", "walrus")},
    **{noun: noun + "es" for noun in ("hero", "mango", "potato", "tomato", "volcano")},
    **{noun: noun + "s" for noun in ("axe", "brownie", "cookie", "hoodie", "pie", "smoothie", "tie", "zombie")},
    **{noun: noun for noun in _UNCHANGED},
}
_SINGULARS = {many: one for one, many in _PLURALS.items()}
_HEAD = re.compile(r"\w+(?= of |$)")  # the word that inflects: "cups of tea", "tea cups"


def plural(noun: str) -> str:
    return _HEAD.sub(lambda head: _plural_word(head[0]), noun, count=1)


def singular(noun: str) -> str:
    if noun.endswith("wine glasses"):
        return noun.removesuffix("es")
    return _HEAD.sub(lambda head: _singular_word(head[0]), noun, count=1)


def is_always_plural(noun: str) -> bool:
    return noun.rpartition(" ")[2] in _ALWAYS_PLURAL


def with_article(words: str) -> str:
    if is_always_plural(words):
        return words
    return ("an " if re.match(r"(?!uni|u[kst][aeiu]|eu)[aeiou]|hour", words) else "a ") + words


def number(word: str) -> int | None:
    word = word.lower()
    if re.fullmatch(r"[0-9]{1,3}", word):
        return int(word)
    return NUMBERS.index(word) if word in NUMBERS else None


def basic_colour(attributes: tuple[str, ...]) -> str | None:
    """The one of `COLOURS` among the attributes, unless there are several."""
    named = {attribute.replace("grey", "gray") for attribute in attributes}.intersection(COLOURS)
    return named.pop() if len(named) == 1 else None


def plain_words(prompt: str) -> str:
    """Without ComfyUI's weights and other markup, which a judge's model would read as text."""
    return " ".join(re.sub(r"\\?[()]", " ", without_markup(prompt)).split())


def _plural_word(word: str) -> str:
    if word in _PLURALS:
        return _PLURALS[word]
    if word.endswith(("s", "x", "ch", "sh")):
        return word + "es"
    return word[:-1] + "ies" if re.search("[^aeiou]y$", word) else word + "s"


def _singular_word(word: str) -> str:
    if word in _SINGULARS or word in _PLURALS:
        return _SINGULARS.get(word, word)
    if word.endswith(("sses", "xes", "ches", "shes")):
        return word[:-2]
    if word.endswith("ies"):
        return word[:-3] + "y"
    return word if word.endswith(("ss", "us", "is")) else word.removesuffix("s")
