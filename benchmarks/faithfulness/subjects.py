"""Finds a prompt's subjects: from its scene, or from the truth that a prompt file gives."""

import re
from collections.abc import Sequence
from dataclasses import replace

from conform_core.groups import Word, resolve_groups
from conform_core.scene import Phrase

from .english import NUMBERS, number, plural, singular
from .records import BenchmarkError, Subject

DETERMINER = "|".join(("an?", "the", "some", "many", "(?:a )?few", "[0-9]+", *NUMBERS))


def derive_subjects(text: str, groups: str = "") -> tuple[Subject, ...]:
    """A subject's phrase runs from its article to the last of its words that comes before another subject's."""
    scene = resolve_groups(text, groups).scene
    subjects = []
    for subject in sorted(scene.subjects, key=lambda subject: min(word.start for word in subject.words)):
        start = min(word.start for word in subject.words)
        limit = min((w.start for w in scene.words if w.start > start and w not in subject.words), default=len(text))
        end = max(word.end for word in subject.words if word.start < limit)
        article = re.search(rf"\b({DETERMINER}) +\(*$", text[:start], re.IGNORECASE)
        phrase = with_whole_brackets(text, article.start() if article else start, end)
        spoken = number(article[1]) if article else None
        count = subject.count or (spoken if spoken in range(len(NUMBERS)) else None)  # not of "a 747 plane"
        owner, *parts = map(named, subject.phrases)
        subjects.append(replace(owner, phrase=phrase, count=count, place=subject.place, parts=tuple(parts)))
    return tuple(subjects)


def named(phrase: Phrase[Word]) -> Subject:
    nouns = phrase.nouns or phrase.words[-1:]
    attributes = [word.text.lower() for word in phrase.words if word not in nouns and number(word.text) is None]
    return Subject("", singular(" ".join(word.text.lower() for word in nouns)), tuple(dict.fromkeys(attributes)))


def with_whole_brackets(text: str, start: int, end: int) -> str:
    """Takes in the other half of a weight such as "a (red cat:1.2)", since the phrase is also encoded alone."""
    unclosed = text.count("(", start, end) - text.count(")", start, end)
    if unclosed > 0 and (closing := re.compile(r"(?:(?::[0-9.]+)?\))+").match(text, end)):
        return text[start : closing.end()]
    return text[len(text[:start].rstrip("(")) if unclosed < 0 else start : end]


def locate_subjects(text: str, truth: Sequence[Subject]) -> tuple[Subject, ...]:
    """`truth` in the prompt's order, each with its phrase filled in."""
    free, found = text, {}
    names = [(" ".join((*subject.attributes, subject.noun)), subject) for subject in truth]
    # Longest first, so that the "dog" of "a hot dog and a dog" is the second one.
    for name, subject in sorted(names, key=lambda pair: -len(pair[0])):
        forms = f"{re.escape(plural(name))}|{re.escape(name)}(?:e?s)?"  # GenEval has "knifes" and "benchs"
        if not (match := re.search(rf"\b(?:(?:{DETERMINER})\s+)?(?:{forms})(?!\w)", free, re.IGNORECASE)):
            raise BenchmarkError(f'"{name}" is listed, but is not in the prompt. Correct the one or the other.')
        found[match.start()] = replace(subject, phrase=match[0])
        free = free[: match.start()] + "\0" * len(match[0]) + free[match.end() :]
    return tuple(found[start] for start in sorted(found))
