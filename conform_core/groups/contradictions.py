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
    problem: str


def stray_attributes(prompt: Prompt, reading: Reading, runs: Sequence[Run]) -> Iterator[Contradiction]:
    """Words that describe none of the things that `runs` name, nor a part of one, but something else."""
    named = reading.named(runs)
    things: set[Thing | None] = {thing.itself for thing in named}
    said = {prompt.keys[index] for thing in named for index in thing.words}
    for run in runs if named else ():
        other = reading.thing_at.get(run[-1])
        if (
            other
            and other.nouns
            and things.isdisjoint((other.itself, other.itself.owner))
            and prompt.keys[run[-1]] not in said
        ):
            word, noun = prompt.span(run).text, prompt.quote(named[0].nouns)
            cause = f'in the prompt, "{word}" describes "{prompt.quote(other.nouns)}", not "{noun}"'
            yield Contradiction([run], f'{cause}. Write "* {noun}" to follow the prompt')


def stray_part(prompt: Prompt, reading: Reading, owner: Sequence[Run], part: Sequence[Run]) -> Iterator[Contradiction]:
    """A part that the prompt gives to another owner."""
    owners = [thing.itself for thing in reading.named(owner)]
    for thing in reading.named(part)[:1] if owners else ():
        other = thing.itself.owner
        if other and other.nouns and all(other not in (each, each.owner) for each in owners):
            label, right, wrong = map(prompt.quote, (thing.words, other.nouns, owners[0].nouns))
            cause = f'the prompt gives "{label}" to "{right}", not to "{wrong}"'
            yield Contradiction([*reading.nouns(part), *part], f"{cause}. Move it to its owner's line")


def wrong_marks(prompt: Prompt, reading: Reading, subject: Subject[Run]) -> Iterator[Contradiction]:
    """A place or a count that cannot hold beside the prompt's own."""
    for thing in reading.named(subject.owner.words)[:1]:
        said, name, nouns = thing.itself, prompt.quote(thing.nouns), reading.nouns(subject.owner.words)
        if said.place and subject.place and ordered_place({*said.place, *subject.place}) is None:
            cause = f'the prompt puts "{name}" at the {" ".join(said.place)}, not at the {" ".join(subject.place)}'
            yield Contradiction(nouns, f"{cause}. Correct the place")
        if said.count and subject.count and said.count != subject.count:
            cause = f'the prompt asks for {said.count} of "{name}", not {subject.count}'
            yield Contradiction(nouns, f"{cause}. Correct the count")


def contradictions(prompt: Prompt, reading: Reading, subject: Subject[Run]) -> Iterator[Contradiction]:
    for phrase in subject.phrases:
        yield from stray_attributes(prompt, reading, phrase.words)
    for part in subject.parts:
        yield from stray_part(prompt, reading, subject.owner.words, part.words)
    yield from wrong_marks(prompt, reading, subject)
