"""Chooses the few subjects of an English prompt that are sure. When in doubt, a thing is left out."""

from functools import lru_cache

from ..scene import Place
from .discourse import Discourse
from .hidden import visible_text
from .lexicon import WORN
from .mentions import Mention, is_anyone
from .phrases import find_phrases
from .places import OPPOSITE
from .prompt import Prompt
from .reading import Reading
from .syntax import ordered_place
from .tags import find_layout
from .terms import Term, split_terms

MAX_SUBJECTS = 6
MAX_PARTS = 12
_MAX_PARTS_EACH = 5
# Up to this many words, a prompt names little but what it wants. Past it, a thing must stand out, and few are kept.
_SHORT = 30
_FEW = 4
# What follows these holds or surrounds the thing before, and is no rival to it.
_SURROUNDING = ("in", "inside", "within", "into", "through", "throughout", "against", "amid", "amidst", "among", "from")
_SURROUNDING += ("at", "across", "along", "out_of", "of", "for", "during")


@lru_cache(maxsize=8)
def read_text(text: str) -> tuple[Prompt, Reading]:
    """Kept for a while, since an editor asks again at each key press. Neither may be changed."""
    prompt = Prompt(text)
    return prompt, read_prompt(prompt)


def read_prompt(prompt: Prompt) -> Reading:
    visible, note = visible_text(prompt.text)
    terms = split_terms(prompt, visible)
    if _is_foreign(terms):
        return Reading([], [], "Automatic groups read English only.")
    phrases = find_phrases(terms)
    discourse = Discourse(phrases, find_layout(phrases), sum(len(term.words) for term in terms) <= _SHORT)
    subjects = _sure_subjects(discourse)
    notes = [note] * bool(note)
    if len(subjects) > MAX_SUBJECTS:
        notes.append(f"The prompt has {len(subjects)} subjects, and the {MAX_SUBJECTS} main ones are kept.")
    if any(term.is_a("unreadable") for term in terms):
        notes.append("Automatic groups read English only, and skipped the other words.")
    subjects = _main(subjects, MAX_SUBJECTS)
    for subject in subjects:
        subject.parts = [*_main_parts(subject, min(_MAX_PARTS_EACH, MAX_PARTS // len(subjects)))]
    _place_by_relations(discourse, subjects)
    return Reading(discourse.mentions, [each for each in subjects if each.words or each.parts], " ".join(notes))


def _sure_subjects(discourse: Discourse) -> list[Mention]:
    is_short = discourse.is_short
    for one, _, other in discourse.relations:
        one.is_related = other.is_related = True
    free = [each for each in discourse.mentions if each.is_free and (each.kind != "name" or each.owned or each.place)]
    free = _without_repeats(free, discourse.layout.people)
    characters = [each for each in free if each.is_being and _is_character(each, is_short or each is free[0])]
    is_dressed = any(each.kind == "body" or each.kind == "person" for each in discourse.mentions)
    things = [
        each
        for each in free
        if not each.is_being
        and not (each.kind in WORN and is_dressed and not each.phrase.is_determined("indefinite", "number"))
        and not (each.phrase.is_tag and discourse.layout.people)
        and _stands_out(each, each is free[0], is_short, len(characters))
    ]
    chosen = {*characters, *(things if is_short else _main(things, max(0, _FEW - len(characters))))}
    return [each for each in free if each in chosen]


def _is_character(being: Mention, is_plain: bool) -> bool:
    """A long prompt's passers-by are no characters."""
    is_described = bool(being.owned or being.place or being.count)
    return is_plain or is_described or not (being.is_group or being.phrase.link.key in _SURROUNDING[:-3])


def _stands_out(thing: Mention, is_first: bool, is_short: bool, characters: int) -> bool:
    phrase, link = thing.phrase, thing.phrase.link
    if thing.kind == "body" and not phrase.is_determined("indefinite", "number"):
        return False
    if phrase.is_determined("definite") and not (is_short or is_first or thing.place):
        return False  # a part of something, or another word for it
    if thing.place or thing.is_related:
        return True
    if not is_first and link.is_a("preposition") and (link.key in _SURROUNDING or thing.kind == "building"):
        return False
    if thing.colours or thing.count or is_first:
        return is_short or is_first or phrase.is_determined("indefinite", "number")
    if is_short:
        return characters < 2 or not link.is_a("preposition")
    return characters < 2 and phrase.is_determined("singular") and bool(phrase.attributes)


def _without_repeats(free: list[Mention], people: int) -> list[Mention]:
    """Keeps either a group or its members: "two girls", or the girl on the left and the girl on the right."""
    dropped: set[Mention] = set()
    for group in [each for each in free if each.is_group][:MAX_SUBJECTS]:
        others = [each for each in free if each is not group and each not in dropped]
        members = [each for each in others if not each.is_group and _is_member(each, group)]
        if len(members) > 1 or _is_said_again(group, others):
            dropped.add(group)
        elif group.count:
            dropped.update(members)
        elif members:
            dropped.add(group)
    free = [each for each in free if each not in dropped]
    persons = [each for each in free if each.is_person and not each.is_group]
    if not people or len(persons) <= people:
        return free
    described = [each for each in persons if each.owned or each.place]
    described.sort(key=lambda each: not any(part.phrase.lemma == "hair" for part in each.owned))
    kept = (described if len(described) >= people else [each for each in persons if each.kind != "name"])[:people]
    return [each for each in free if each in kept or not each.is_person or each.is_group]


def _is_member(one: Mention, group: Mention) -> bool:
    is_alike = (
        one.is_person and one.could_be(group.gender) if group.is_person else one.phrase.lemma == group.phrase.lemma
    )
    if not is_alike or not one.words or group.phrase.head.is_a("head_count"):
        return is_alike
    # "three green apples and a red apple" are four.
    is_added = one.sentence == group.sentence and not one.phrase.link.is_a("mark") and not is_anyone(group.phrase)
    is_later = one.nouns[0] > group.nouns[0]
    return is_later and not (is_added and not one.phrase.is_determined("definite"))


def _is_said_again(group: Mention, others: list[Mention]) -> bool:
    """Whether it only sums up people who are named elsewhere."""
    is_vague = is_anyone(group.phrase) or group.phrase.is_determined("definite") or group.phrase.is_tag
    is_counted = group.phrase.head.is_a("head_count")
    earlier = (each for each in others if each.sentence < group.sentence or each.is_group)
    return group.is_person and is_vague and not is_counted and any(each.is_person for each in earlier)


def _main(subjects: list[Mention], most: int) -> list[Mention]:
    """Characters come first, then the first thing named, then those with a place, a count or a colour."""

    def worth(each: Mention) -> tuple[bool, ...]:
        return each.is_being, each is subjects[0], bool(each.place or each.count or each.is_related), bool(each.colours)

    kept = set(sorted(subjects, key=worth, reverse=True)[:most])
    return [each for each in subjects if each in kept]


def _main_parts(subject: Mention, most: int) -> list[Mention]:
    """Colours are what leak, and clothes and hair show them most."""
    parts = [part for part in subject.owned if part.colours or not part.phrase.head.is_a("plain_body")]
    kept = set(sorted(parts, key=lambda part: (not part.colours, not part.phrase.attributes))[:most])
    return [part for part in parts if part in kept]


def _place_by_relations(discourse: Discourse, subjects: list[Mention]) -> None:
    sides: dict[Mention, set[Place]] = {subject: set() for subject in subjects}
    for one, place, other in discourse.relations:
        if one in sides and other in sides and one is not other:
            sides[one].update(place)
            sides[other].update(OPPOSITE[side] for side in place)
    for subject, asked in sides.items():
        # Of three in a row, the second is on neither side.
        subject.place = subject.place or ordered_place({side for side in asked if OPPOSITE[side] not in asked}) or ()


def _is_foreign(terms: list[Term]) -> bool:
    """Whether few of its words are English. A list of names has few too, and nothing to go by."""
    words = [term for term in terms if term.words and not term.is_a("filler", "number")]
    latin = [term for term in words if not term.is_a("unreadable") and len(term.key) > 2]
    known = sum(bool(term.classes - {"s"}) for term in latin)
    foreign = sum(term.is_a("foreign") for term in words)
    is_articled = any(term.key in ("a", "an", "and", "the", "with") for term in words) and not foreign
    return bool(words) and not is_articled and (known - 2 * foreign) * 5 < 2 * max(len(latin), 1)
