"""Marks the phrases that name what will not be in the picture: negated, a mere likeness, or edited away."""

from itertools import takewhile

from .lexicon import BEINGS, VISIBLE
from .phrases import Phrase
from .terms import COMMA


def mark_unreal(phrases: list[Phrase]) -> None:
    _mark_negated(phrases)
    _mark_replaced(phrases)


def _mark_negated(phrases: list[Phrase]) -> None:
    """A negation runs on through its list: "without a hat and a scarf", "no cars, bikes or people"."""
    is_negated = False
    for at, phrase in enumerate(phrases):
        ahead = takewhile(lambda each: each.link is COMMA or each.link.key in ("or", "nor"), phrases[at : at + 4])
        is_listed = phrase.link.is_a("conjunction") or any(each.link is not COMMA for each in ahead)
        is_new_clause = phrase.verbs or phrase.is_led_by("clause") or phrase.after.is_a("copula", "owning")
        has_own_parts = phrase.link.key == "and" and (phrase.kind in BEINGS or phrase.after.key == "with")
        is_negated = phrase.is_led_by("negation") or (is_negated and is_listed and not (is_new_clause or has_own_parts))
        is_of_unreal = at > 0 and phrase.link.key == "of" and phrases[at - 1].is_unreal
        phrase.is_unreal |= is_negated or is_of_unreal or phrase.is_led_by("likeness")


def _mark_replaced(phrases: list[Phrase]) -> None:
    """In "turn the cat into a dog", there will be no cat."""
    for at, phrase in enumerate(phrases):
        if any(verb.is_a("changing") for verb in phrase.verbs):
            ahead = phrases[at : at + 5]
            old = list(takewhile(lambda each: each.link.key not in ("to", "into", "for"), ahead))
            for each in old if old != ahead and ahead[len(old)].kind in VISIBLE else ():
                each.is_unreal = not each.after.is_a("genitive")
