"""Keeps either a group or its members: "two girls", or the girl on the left and the girl on the right."""

from itertools import dropwhile

from .mentions import Mention, is_anyone

# Each group is compared with every other thing, so this keeps reading linear.
_MAX_GROUPS = 12


def without_repeats(things: list[Mention], people: int) -> list[Mention]:
    """`people` is how many the prompt's tags say there are, or 0."""
    dropped: set[Mention] = set()
    for group in [each for each in things if each.is_group][:_MAX_GROUPS]:
        others = [each for each in things if each is not group and each not in dropped]
        members = _members(group, others)
        if len(members) > 1 or (members and not group.count) or _only_sums_up(group, others, people):
            dropped.add(group)
        else:
            dropped.update(members)
    things = [each for each in things if each not in dropped]
    if sum(each.is_person for each in things) > 1:
        things = [each for each in things if not _is_mere_label(each)]
    return _no_more_than(people, things)


def _is_mere_label(one: Mention) -> bool:
    """The "Character" of "Character 1: a knight", or "a figure" after the first sentence."""
    is_bare = one.is_person and is_anyone(one.phrase) and not (one.owned or one.place or one.colours or one.count)
    return is_bare and (one.phrase.after.is_a("number") or one.sentence > 1)


def _members(group: Mention, others: list[Mention]) -> list[Mention]:
    def is_alike(one: Mention) -> bool:
        if group.is_person:
            return one.is_person and one.could_be(group.gender)
        return one.phrase.lemma == group.phrase.lemma or (one.kind == group.kind and is_anyone(group.phrase))

    def is_apart(one: Mention) -> bool:
        """Whether it comes before the group, or is added to it: "three green apples and a red apple" are four."""
        is_added = one.sentence == group.sentence and not (one.phrase.link.is_a("mark") or is_anyone(group.phrase))
        return bool(one.nouns) and (one.nouns < group.nouns or (is_added and not one.phrase.is_determined("definite")))

    alike = [each for each in others if not each.is_group and is_alike(each)]
    return alike if group.phrase.head.is_a("head_count") else list(dropwhile(is_apart, alike))


def _only_sums_up(group: Mention, others: list[Mention], people: int) -> bool:
    """Whether its people are named elsewhere."""
    phrase = group.phrase
    is_anyone_alone = is_anyone(phrase) and not (phrase.lemma == "adult" and phrase.after.key == "and")
    is_vague = people > 0 or is_anyone_alone or phrase.is_determined("definite") or phrase.is_tag
    is_named = people > 0 or any(
        each.is_person and (each.sentence < group.sentence or each.is_group) for each in others
    )
    return group.is_person and is_vague and is_named and not group.phrase.head.is_a("head_count")


def _no_more_than(people: int, things: list[Mention]) -> list[Mention]:
    """Those who are described, if that is all of them. Otherwise `1girl` and `1boy` are surer than any name."""
    persons = [each for each in things if each.is_person and not each.is_group]
    if not people or len(persons) <= people:
        return things
    described = [each for each in persons if each.owned or each.place]
    described.sort(key=lambda each: not any(part.phrase.lemma == "hair" for part in each.owned))
    kept = (described if len(described) >= people else [each for each in persons if each.kind != "name"])[:people]
    return [each for each in things if each in kept or not each.is_person or each.is_group]
