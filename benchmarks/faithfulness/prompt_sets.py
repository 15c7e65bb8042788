"""The built-in prompts: the toys' rows, and sets from the templates of the paper's Table 4 and of GenEval."""

import random
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import combinations, cycle, product

from demo import rows, world

from .english import COLOURS, NUMBERS, plural, with_article
from .judges.coco import CLASSES
from .records import Case, Subject

ANIMALS = ("bear", "bird", "cat", "dog", "elephant", "frog", "horse", "lion", "monkey", "mouse", "rabbit", "turtle")
OBJECTS = (
    *("apple", "backpack", "balloon", "bench", "bow", "bowl"),
    *("car", "chair", "clock", "crown", "glasses", "suitcase"),
)
MULTI_OBJECT_PROMPTS = 30
COUNTS = [pair for pair in product((1, 2, 3), repeat=2) if pair != (1, 1)]
RELATIONS = {
    "left of": ("left", "right"),
    "right of": ("right", "left"),
    "above": ("top", "bottom"),
    "below": ("bottom", "top"),
}
# Those that have a plural, and mean the same to a painter and the detector.
THINGS = [name for name in CLASSES if name not in ("broccoli", "keyboard", "mouse", "remote", "scissors", "skis")]

Pair = tuple[Subject, ...]


def toy_cases(row: str, split: str) -> list[Case]:
    return [
        Case(request.caption, tuple(Subject(phrase, "") for phrase in _toy_phrases(request)), request=request)
        for request in rows.requests(row, split)
    ]


def _toy_phrases(request: world.Request) -> Iterable[str]:
    return [request.caption] if request.is_count else map(world.describe, request.animals)


def _joined(pairs: Callable[[random.Random], list[Pair]]) -> Callable[[random.Random], list[Case]]:
    return lambda rng: [Case(" and ".join(subject.phrase for subject in pair), pair) for pair in pairs(rng)]


def _position(rng: random.Random) -> list[Case]:
    nouns, cases = iter(rng.sample(THINGS, len(THINGS)) + rng.sample(THINGS, len(THINGS))), []
    for first, second, (relation, places) in zip(nouns, nouns, cycle(RELATIONS.items())):
        a, b = (replace(_one(noun), place=(place,)) for noun, place in zip((first, second), places, strict=True))
        cases.append(Case(f"a photo of {a.phrase} {relation} {b.phrase}", (a, b)))
    return cases


def _count(rng: random.Random) -> list[Case]:
    subjects = map(_several, rng.sample(THINGS, len(THINGS)), cycle((2, 3, 4)))
    return [Case(f"a photo of {subject.phrase}", (subject,)) for subject in subjects]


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


TOY_SETS = tuple(rows.ROWS)
REAL_SETS = {
    "animal-animal": _joined(_animal_animal),
    "animal-object": _joined(_animal_object),
    "object-object": _joined(_object_object),
    "multi-object": _joined(_multi_object),
    "position": _position,
    "count": _count,
}
