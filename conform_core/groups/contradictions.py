"""Finds where groups pair words otherwise than the prompt does, as they will once the prompt has been edited."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..scene import Subject
from .prompt import Prompt, Run
from .reading import Reading, Thing
from .syntax import ordered_place


@dataclass(frozen=True)
class Contradiction:
    """A `#` on any of `runs` forces it."""

    runs: Sequence[Run]
    cause: str
    remedy: str


def contradictions(prompt: Prompt, reading: Reading, subject: Subject[Run]) -> Iterator[Contradiction]:
    for phrase in subject.phrases:
        yield from _stray_attributes(prompt, reading, phrase.words)
    named = reading.named(subject.owner.words)
    if not named:
        return
    owner, nouns = named[0].itself, reading.nouns(subject.owner.words)
    name = prompt.quote(owner.nouns)
    owners = {thing.itself for thing in named}
    for part in subject.parts:
        for thing in reading.named(part.words)[:1]:
            if (
                (true_owner := thing.itself.owner)
                and true_owner.nouns
                and owners.isdisjoint((true_owner, *true_owner.parts))
            ):
                label, other = prompt.quote(thing.words), prompt.quote(true_owner.nouns)
                cause = f'the prompt gives "{label}" to "{other}", not to "{name}"'
                yield Contradiction(reading.nouns(part.words) + part.words, cause, "Move it to that line")
    if owner.place and subject.place and ordered_place({*owner.place, *subject.place}) is None:
        cause = f'the prompt puts "{name}" at the {" ".join(owner.place)}, not at the {" ".join(subject.place)}'
        yield Contradiction(nouns, cause, "Correct the place")
    if owner.count and subject.count and owner.count != subject.count:
        cause = f'the prompt asks for {owner.count} of "{name}", not {subject.count}'
        yield Contradiction(nouns, cause, "Correct the count")


def _stray_attributes(prompt: Prompt, reading: Reading, runs: Sequence[Run]) -> Iterator[Contradiction]:
    """Words that describe none of the things that `runs` name, nor a part of one, but something else."""
    named = reading.named(runs)
    things: set[Thing | None] = {thing.itself for thing in named}
    said = {prompt.keys[index] for thing in named for index in thing.words}
    for run in runs if named else ():
        other = reading.thing_at.get(run[-1])
        if other and things.isdisjoint((other.itself, other.itself.owner)) and prompt.keys[run[-1]] not in said:
            word, noun = prompt.span(run).text, prompt.quote(named[0].nouns)
            cause = f'in the prompt, "{word}" describes "{prompt.quote(other.nouns)}", not "{noun}"'
            yield Contradiction([run], cause, f'Write "* {noun}" to follow the prompt')
