"""Finds a prompt's subjects: from its automatic groups, or from the truth that a benchmark gives."""

import re
from collections.abc import Sequence
from itertools import pairwise

from conform_core.groups import resolve_groups
from conform_core.groups.phrases import Phrase, find_phrases
from conform_core.groups.roles import DETERMINERS
from conform_core.groups.syntax import Prompt
from conform_core.groups.terms import Term, split_terms

from .english import NUMBERS, number, plural, singular
from .records import ComparisonError, Subject

_DETERMINER = "|".join(("an?", "the", "some", "many", "(?:a )?few", "[0-9]+", *NUMBERS))
_CLOSING = re.compile(r"(?:(?::[0-9.]+)?\))+")


def derive_subjects(text: str) -> tuple[Subject, ...]:
    """One subject for each automatic group. The grouper's phrases tell its nouns from its attributes."""
    prompt = Prompt(text)
    phrases = find_phrases(split_terms(prompt))
    subjects = []
    for group in resolve_groups(text).groups:
        own = [phrase for phrase in phrases if any(word.start in _extent(prompt, phrase) for word in group)]
        if own[0].link.key != "without":
            subjects.append(_subject(prompt, own, phrases))
    return tuple(subjects)


def locate_subjects(text: str, truth: Sequence[Subject]) -> tuple[Subject, ...]:
    """`truth` in the prompt's order, each with its phrase filled in."""
    free, found = text, {}
    # Longest first, so that the "dog" of "a hot dog and a dog" is the second one.
    for subject in sorted(truth, key=lambda subject: -len(_name(subject))):
        name = _name(subject)
        forms = f"{re.escape(plural(name))}|{re.escape(name)}(?:e?s)?"  # GenEval has "knifes" and "benchs"
        match = re.search(rf"\b(?:(?:{_DETERMINER})\s+)?(?:{forms})(?!\w)", free, re.IGNORECASE)
        if not match:
            raise ComparisonError(f'"{name}" is listed, but is not in the prompt. Correct the one or the other.')
        found[match.start()] = Subject(match[0], subject.noun, subject.attributes, subject.count)
        free = free[: match.start()] + "\0" * len(match[0]) + free[match.end() :]
    return tuple(found[start] for start in sorted(found))


def _name(subject: Subject) -> str:
    return " ".join((*subject.attributes, subject.noun))


def _extent(prompt: Prompt, phrase: Phrase) -> range:
    return range(prompt.span(phrase.terms[0].words).start, prompt.span(phrase.terms[-1].words).end)


def _subject(prompt: Prompt, own: list[Phrase], phrases: list[Phrase]) -> Subject:
    def spelling(terms: list[Term]) -> str:
        return " ".join(word for term in terms for word in prompt.span(term.words).text.lower().split())

    head = last = own[0]
    nouns = head.nouns or head.attributes[-1:]  # "an orange"
    noun, attributes = spelling(nouns), [term for term in head.attributes if term not in nouns]
    for phrase in own[1:]:
        if phrase.link.key == "of" and (last, phrase) in pairwise(phrases):
            noun, last = f"{noun} of {spelling(phrase.terms)}", phrase
        elif phrase.link.is_a("copula", "made_of"):
            attributes += phrase.terms

    determiners = _determiners(head)
    start = prompt.span((determiners + head.terms)[0].words).start
    return Subject(
        phrase=_with_whole_brackets(prompt.text, start, _extent(prompt, last).stop),
        noun=singular(noun),
        attributes=tuple(dict.fromkeys(spelling([term]) for term in attributes)),
        count=_count(determiners),
    )


def _with_whole_brackets(text: str, start: int, end: int) -> str:
    """Takes in the other half of a weight such as "a (red cat:1.2)", since the phrase is also encoded alone."""
    unclosed = text.count("(", start, end) - text.count(")", start, end)
    if unclosed > 0 and (closing := _CLOSING.match(text, end)):
        return text[start : closing.end()]
    return text[len(text[:start].rstrip("(")) if unclosed < 0 else start : end]


def _determiners(phrase: Phrase) -> list[Term]:
    """The articles and numbers that open the phrase. The grouper counts the s of "the cat's" among them."""
    found: list[Term] = []
    for term in reversed(phrase.lead):
        if term.key == "s" or not (term.is_a(*DETERMINERS) and term.words):
            break
        found.insert(0, term)
    return found


def _count(determiners: list[Term]) -> int | None:
    """Of "two" and "the two", but not of "a 747" or "twenty two"."""
    keys = [term.key for term in determiners if term.key != "the"]
    return number(keys[0]) if len(keys) == 1 else None
