"""Chooses the few things of a prompt that are sure to be subjects. When in doubt, a thing is left out."""

from ..scene import Place
from .discourse import Discourse
from .lexicon import WORN
from .mentions import Mention, is_anyone
from .places import OPPOSITE
from .repeats import without_repeats
from .syntax import ordered_place

MAX_SUBJECTS = 6
MAX_PARTS = 12
_MAX_PARTS_EACH = 5
# A long prompt's things only fill its scene up to this size.
_FEW = 3
# What follows these holds or surrounds the thing before, and is no rival to it.
_SURROUNDING = {"in", "inside", "within", "into", "through", "throughout", "against", "amid", "amidst", "among", "from"}
_SURROUNDING |= {"at", "across", "along", "out_of", "of", "for", "during"}


def choose_subjects(discourse: Discourse) -> tuple[list[Mention], int]:
    """The subjects with their parts and places, and how many there were before the cap."""
    sure = _sure_subjects(discourse)
    subjects = _main(sure, MAX_SUBJECTS)
    for subject in subjects:
        subject.parts = [*_main_parts(subject, min(_MAX_PARTS_EACH, MAX_PARTS // len(subjects)), discourse.is_short)]
    _place_by_relations(discourse, subjects)
    return [each for each in subjects if each.words or each.parts], len(sure)


def _sure_subjects(discourse: Discourse) -> list[Mention]:
    for one, _, other in discourse.relations:
        one.is_related = other.is_related = True
    free = [each for each in discourse.mentions if each.is_free and not _is_passing(each)]
    first = next(iter(free), None)
    free = without_repeats(free, discourse.layout.people)
    has_wearer = any(each.kind in ("body", "person") for each in discourse.mentions)
    things = [
        each for each in free if not each.is_being and not _may_be_a_part(each, has_wearer, discourse.layout.people)
    ]
    characters = [each for each in free if each.is_being]
    if discourse.is_short:
        things = [each for each in things if each is first or _is_plain_thing(each, len(characters))]
    else:
        characters = [each for each in characters if _is_character(each, each is first)]
        things = [each for each in things if _stands_out(each, each is first)]
        things = _main(things, max(0, _FEW - len(characters)))
    chosen = {*characters, *things}
    return [each for each in free if each in chosen]


def _is_passing(being: Mention) -> bool:
    """An unknown word, or the being of "a driver's view" or "in Ready Player One", with nothing to show for it."""
    phrase = being.phrase
    is_title = _is_setting(being) and not (phrase.determiners or phrase.attributes or being.is_group)
    is_doubtful = being.kind == "name" or phrase.after.is_a("genitive") or is_title
    is_shown = being.is_dressed or being.place or (being.kind != "name" and any(part.colours for part in being.owned))
    return being.is_being and is_doubtful and not is_shown


def _may_be_a_part(thing: Mention, has_wearer: bool, people: int) -> bool:
    """Among a character's tags, an umbrella may be in her hand, and a hat on her head."""
    is_own_thing = thing.phrase.is_determined("indefinite", "number") or thing.is_related
    return (thing.kind in WORN and has_wearer and not is_own_thing) or (thing.phrase.is_tag and people > 0)


def _is_setting(thing: Mention) -> bool:
    link = thing.phrase.link
    return link.is_a("preposition") and (link.key in _SURROUNDING or thing.kind == "building") and not thing.place


def _is_plain_thing(thing: Mention, characters: int) -> bool:
    """In a short prompt. What two characters sit on is left out, unless it has a colour to lose."""
    is_prop = (
        characters > 1 and thing.phrase.link.is_a("preposition") and not (thing.colours or thing.count or thing.place)
    )
    return not (_is_setting(thing) or is_prop)


def _is_character(being: Mention, is_first: bool) -> bool:
    """In a long prompt, which also names passers-by, and calls a character by other words."""
    phrase = being.phrase
    if being.place or not being.words or phrase.head.is_a("head_count") or being.kind == "name":
        return True
    if is_first:
        return True
    if phrase.is_determined("definite"):
        return bool(being.colours or (being.is_dressed and being.gender))
    is_mentioned = phrase.link.key in ("for", "of", "into")
    is_introduced = phrase.is_determined("singular", "number") and not (is_mentioned or is_anyone(phrase))
    is_early = being.sentence == 1 and not _is_setting(being)
    return being.is_dressed or (is_introduced and bool(phrase.attributes or being.count or being.gender or is_early))


def _stands_out(thing: Mention, is_first: bool) -> bool:
    """In a long prompt, where "the handle" is a part of something, and "the tool" another word for it."""
    phrase = thing.phrase
    is_introduced = phrase.is_determined("singular", "number") and not phrase.is_determined("definite")
    if not phrase.is_known or thing.kind == "body" or (phrase.lemma == "sun" and not thing.colours):
        return False
    is_marked = bool(thing.colours or thing.count or phrase.is_material)
    if is_first and phrase.determiners:
        is_object = phrase.link.is_a("preposition", "relation")
        return (is_introduced and is_marked) or not (is_object or (thing.is_group and not is_introduced))
    return is_introduced and not _is_setting(thing) and is_marked


def _main(subjects: list[Mention], most: int) -> list[Mention]:
    """Characters come first, then the first thing named, then those with a place, a count or a colour."""

    def worth(each: Mention) -> tuple[bool, ...]:
        return each.is_being, each is subjects[0], bool(each.place or each.count or each.is_related), bool(each.colours)

    kept = set(sorted(subjects, key=worth, reverse=True)[:most])
    return [each for each in subjects if each in kept]


def _main_parts(subject: Mention, most: int, is_short: bool) -> list[Mention]:
    """Colours are what leak, so parts that have one come first. In a long prompt, others must be worn."""
    parts = [
        part
        for part in subject.owned
        if (part.colours or not part.phrase.head.is_a("plain_body"))
        and (is_short or part.kind in WORN or (part.colours and part.phrase.is_known))
    ]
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
