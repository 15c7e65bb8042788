"""The built-in prompts: the demo model's, and the paper's four sets from the templates of its Table 4."""

import random
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import combinations, product

from demo.scenes import caption, prompt_pairs

from .english import COLOURS, NUMBERS, plural, with_article
from .records import Subject

ANIMALS = ("bear", "bird", "cat", "dog", "elephant", "frog", "horse", "lion", "monkey", "mouse", "rabbit", "turtle")
OBJECTS = (
    *("apple", "backpack", "balloon", "bench", "bow", "bowl"),
    *("car", "chair", "clock", "crown", "glasses", "suitcase"),
)
MULTI_OBJECT_PROMPTS = 30
COUNTS = [pair for pair in product((1, 2, 3), repeat=2) if pair != (1, 1)]

Pair = tuple[Subject, ...]


def _demo(split: str) -> list[Pair]:
    return [
        tuple(Subject(caption([thing]), thing.shape, (thing.colour,)) for thing in pair) for pair in prompt_pairs(split)
    ]


def _animal_animal(rng: random.Random) -> list[Pair]:
    return [(_one(first), _one(second)) for first, second in _pairs_of(ANIMALS, rng)]


def _animal_object(rng: random.Random) -> list[Pair]:
    pairs = _spread(product(ANIMALS, OBJECTS), rng)
    colours = [colour for _ in pairs for colour in rng.sample(COLOURS, len(COLOURS))]
    return [(_one(animal), _one(thing, colour)) for (animal, thing), colour in zip(pairs, colours, strict=False)]


def _object_object(rng: random.Random) -> list[Pair]:
    colours = 2 * _pairs_of(COLOURS, rng)
    return [tuple(map(_one, *drawn)) for drawn in zip(_pairs_of(OBJECTS, rng), colours, strict=False)]


def _multi_object(rng: random.Random) -> list[Pair]:
    pairs = _pairs_of(ANIMALS, rng)[:MULTI_OBJECT_PROMPTS]
    counts = [pair for _ in pairs for pair in rng.sample(COUNTS, len(COUNTS))]
    return [tuple(map(_several, *drawn)) for drawn in zip(pairs, counts, strict=False)]


def _one(noun: str, *attributes: str) -> Subject:
    return Subject(with_article(" ".join((*attributes, noun))), noun, attributes)


def _several(noun: str, count: int) -> Subject:
    return Subject(f"{NUMBERS[count]} {noun if count == 1 else plural(noun)}", noun, count=count)


def _pairs_of(words: tuple[str, ...], rng: random.Random) -> list[tuple[str, str]]:
    """Every pair once, either way round."""
    return _spread((rng.choice([(a, b), (b, a)]) for a, b in combinations(words, 2)), rng)


def _spread(pairs: Iterable[tuple[str, str]], rng: random.Random) -> list[tuple[str, str]]:
    """Next always comes a pair of the words used least, so that the first few prompts stand for the set."""
    waiting, ordered = list(pairs), []
    rng.shuffle(waiting)
    uses: Counter[str] = Counter()
    while waiting:
        ordered.append(min(waiting, key=lambda pair: uses[pair[0]] + uses[pair[1]]))
        waiting.remove(ordered[-1])
        uses.update(ordered[-1])
    return ordered


PAIRS: dict[str, Callable[[random.Random], list[Pair]]] = {
    "demo": lambda _: _demo("report"),
    "demo-tune": lambda _: _demo("tune"),
    "animal-animal": _animal_animal,
    "animal-object": _animal_object,
    "object-object": _object_object,
    "multi-object": _multi_object,
}
