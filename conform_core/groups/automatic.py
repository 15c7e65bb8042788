"""Finds an English prompt's subjects, each with the words for how it looks."""

from dataclasses import dataclass

from .lexicon import listed
from .phrases import Phrase, find_phrases
from .prompt import Prompt
from .reading import Reading, Thing
from .roles import ATTRIBUTES, DETERMINERS
from .terms import Term, split_terms

MAX_GROUPS = 8
MAX_WORDS_IN_GROUP = 12


@dataclass(eq=False)
class _Subject:
    terms: list[Term]

    @property
    def words(self) -> list[int]:
        """Of a very long group, the last words: a phrase ends in its noun."""
        return [index for term in self.terms for index in term.words][-MAX_WORDS_IN_GROUP:]


def find_groups(prompt: Prompt) -> tuple[list[list[int]], str]:
    """Each group's words by index, and a note for the user if something was left out."""
    terms = split_terms(prompt)
    if _is_foreign(prompt, terms):
        return [], "Automatic groups read English only. Write the groups yourself, one subject a line."
    subjects = _subjects(find_phrases(terms))
    notes = []
    if len(subjects) > MAX_GROUPS:
        notes.append(f"The prompt has {len(subjects)} subjects. The {MAX_GROUPS} most useful are kept.")
        kept = sorted(subjects, key=lambda subject: -_usefulness(subject, subject is subjects[0]))[:MAX_GROUPS]
        subjects = [subject for subject in subjects if subject in kept]
    if any(term.is_a("unreadable") for term in terms):
        notes.append("Automatic groups read English only, and skipped the other words.")
    return [subject.words for subject in subjects], " ".join(notes)


def _subjects(phrases: list[Phrase]) -> list[_Subject]:
    subjects: list[_Subject] = []
    by_head: dict[str, _Subject] = {}
    # `topic` is what "is red" would describe: the latest subject that no preposition or participle led to.
    topic = latest = None
    for phrase in phrases:
        if owner := _owner(phrase, topic, latest):
            owner.terms += phrase.terms
            continue
        latest = None
        if not _names_a_thing(phrase):
            continue
        head = phrase.terms[-1]
        latest = _mentioned_before(phrase, by_head.get(head.key))
        if latest is None:
            latest = by_head[head.key] = _Subject(phrase.terms)
            subjects.append(latest)
        if topic is None or _opens_clause(phrase):
            topic = latest
    return subjects


def _owner(phrase: Phrase, topic: _Subject | None, latest: _Subject | None) -> _Subject | None:
    """The subject that the phrase says more about, if it is no subject itself."""
    lead, link = phrase.lead, phrase.link
    has_article = bool(lead) and lead[-1].is_a(*DETERMINERS)
    is_predicate = any(term.is_a("copula") and not term.is_a("ed") for term in lead)
    is_relative = any(term.key in ("that", "which", "who") for term in lead)
    described = topic if is_predicate and not is_relative else latest
    if link.is_a("made_of"):
        return described
    if link.key == "of" and len(lead) == 1:
        return latest
    if phrase.nouns or has_article:
        return None
    if link.is_a("copula"):
        return described
    # "a woman in red", "a man dressed in black", "car red".
    is_worn = not lead or (link.key in ("in", "wearing") and not any(t.is_a("meta", "full_stop") for t in lead))
    return latest if is_worn and phrase.attributes[-1].is_a("colour") else None


def _names_a_thing(phrase: Phrase) -> bool:
    if not phrase.nouns:
        last = phrase.attributes[-1]
        return last.is_a("also_thing") or (last.is_a("material") and phrase.attributes[0].is_a("colour"))
    return len(phrase.terms) > 1 or not phrase.nouns[0].is_a("body")


def _mentioned_before(phrase: Phrase, earlier: _Subject | None) -> _Subject | None:
    """A second "the van" is the van from before, but "a van" and "the blue van" are new ones."""
    is_new = bool(phrase.lead) and phrase.lead[-1].is_a(*DETERMINERS) and phrase.lead[-1].key != "the"
    if earlier is None or is_new:
        return None
    return (
        earlier
        if {term.key for term in phrase.terms} <= {term.key for term in earlier.terms[:MAX_WORDS_IN_GROUP]}
        else None
    )


def _opens_clause(phrase: Phrase) -> bool:
    return phrase.link.is_a("full_stop", "comma", "clause", "conjunction") or any(
        term.is_a("meta") for term in phrase.lead
    )


def _usefulness(subject: _Subject, is_first: bool) -> int:
    """Colours leak most, then materials. The first subject is usually what the picture is of."""
    weights = {"colour": 4, "material": 2, "look": 1}
    return 8 * is_first + sum(weights[name] for name in ATTRIBUTES if any(t.is_a(name) for t in subject.terms))


def _is_foreign(prompt: Prompt, terms: list[Term]) -> bool:
    """Whether words of other languages outnumber the known English ones, or there is nothing else."""
    words = [term for term in terms if term.words and not term.is_a("filler", "number")]
    latin = [term for term in words if not term.is_a("unreadable")]
    unknown = [term for term in latin if not listed(term.key)]
    accented = sum(not prompt.span(term.words).text.isascii() for term in unknown)
    foreign = sum(term.is_a("foreign") for term in latin)
    english = len(latin) - len(unknown) - foreign
    return foreign + accented > max(english, 1) or (bool(words) and not latin)


def read_prompt(prompt: Prompt) -> Reading:
    things = [
        Thing([i for t in phrase.terms for i in t.words], [i for t in phrase.nouns for i in t.words])
        for phrase in find_phrases(split_terms(prompt))
        if phrase.nouns
    ]
    thing_at = {index: thing for thing in things for index in thing.words}
    groups, note = find_groups(prompt)
    subjects = [Thing(group, thing_at[group[0]].nouns if group[0] in thing_at else group[-1:]) for group in groups]
    return Reading(things + subjects, subjects, note)
