"""Just enough English to write prompts and questions: articles, plurals, numbers and colours."""

import re

import inflect

from conform_core.groups.words import without_markup

ENGLISH = inflect.engine()
COLOURS = ("black", "blue", "brown", "gray", "green", "orange", "pink", "purple", "red", "white", "yellow")
NUMBERS = ("no", *(str(ENGLISH.number_to_words(str(count))) for count in range(1, 21)))
PAIRS = re.compile(r"(?<!wine )glasses$|\b(binoculars|goggles|headphones|jeans|pants|scissors|shorts|skis|trousers)$")


def is_always_plural(noun: str) -> bool:
    return bool(PAIRS.search(noun))


def plural(noun: str) -> str:
    return noun if is_always_plural(noun) else ENGLISH.plural_noun(noun)


def singular(noun: str) -> str:
    # inflect takes it on trust that its word is a plural.
    return (
        noun if is_always_plural(noun) or re.search("(ss|us|is)( of |$)", noun) else ENGLISH.singular_noun(noun) or noun
    )


def with_article(words: str) -> str:
    return words if is_always_plural(words) else ENGLISH.a(words)


def number(word: str) -> int | None:
    if re.fullmatch(r"[0-9]{1,3}", word):
        return int(word)
    return NUMBERS.index(word.lower()) if word.lower() in NUMBERS else None


def basic_colour(attributes: tuple[str, ...]) -> str | None:
    """The one of `COLOURS` among the attributes, unless there are several."""
    named = {attribute.replace("grey", "gray") for attribute in attributes}.intersection(COLOURS)
    return named.pop() if len(named) == 1 else None


def plain_words(prompt: str) -> str:
    """Without ComfyUI's weights and other markup, which a judge's model would read as text."""
    return " ".join(re.sub(r"\\?[()]", " ", without_markup(prompt)).split())
