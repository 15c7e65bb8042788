"""How a prompt of tags lays out its characters: how many there are, and which lines or BREAKs each hold one."""

from dataclasses import dataclass

from .lexicon import WORN
from .phrases import Phrase
from .terms import SECTION


@dataclass(frozen=True)
class Layout:
    """`people` is what tags like `2girls` add up to, or 0. Sections are counted from 0."""

    people: int
    character_sections: frozenset[int]


def find_layout(phrases: list[Phrase]) -> Layout:
    sections: list[list[Phrase]] = [[]]
    for phrase in phrases:
        sections += [[] for term in phrase.lead if term is SECTION]
        sections[-1].append(phrase)
    counts = [_head_counts(section) for section in sections]
    people = max(sum(each.values()) for each in counts)
    described = [at for at, section in enumerate(sections) if _describes_someone(section)]
    # With one section each, `1girl` and `1boy` count themselves.
    if people == 1:
        people = max(len({key for each in counts for key in each}), sum(bool(counts[at]) for at in described))
    is_one_each = len(described) > 1 and people != 1 and all(len(counts[at]) < 2 for at in described)
    return Layout(people, frozenset(described if is_one_each else ()))


def _head_counts(section: list[Phrase]) -> dict[str, int]:
    """The largest for each noun: `2girls` holds the `1girl`s beside it."""
    return dict(sorted((phrase.lemma, phrase.count) for phrase in section if phrase.head.is_a("head_count")))


def _describes_someone(section: list[Phrase]) -> bool:
    """Whether it has tags for hair or clothes, and is no mere second line of another section's."""
    tags = [phrase for phrase in section if phrase.is_tag and phrase.nouns]
    if not any(phrase.kind in WORN for phrase in tags):
        return False
    names_someone = tags[0].kind in ("name", "animal") or any(phrase.kind == "person" for phrase in tags)
    return names_someone or section[0].is_led_by("side", "position") or any(tag.lemma == "hair" for tag in tags)
