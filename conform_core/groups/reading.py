"""What a prompt says of the things in it. Automatic groups are drawn from this, and typed ones checked against it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ..scene import Place
from .prompt import Run


@dataclass(eq=False)
class Thing:
    """`words` name and describe it, and `nouns` are those that name it. Both are indices of the prompt's words.

    `owner` is set only where the prompt leaves no doubt. `same_as` is set on every mention of a thing but one.
    """

    words: list[int]
    nouns: list[int]
    owner: "Thing | None" = None
    same_as: "Thing | None" = None
    parts: "list[Thing]" = field(default_factory=list)
    place: tuple[Place, ...] = ()
    count: int = 0

    @property
    def itself(self) -> "Thing":
        return self.same_as or self


class Reading:
    """`subjects` are the things worth guiding, and `note` says what was left out."""

    def __init__(self, things: Iterable[Thing], subjects: Sequence[Thing], note: str) -> None:
        self.subjects, self.note = subjects, note
        self.thing_at: dict[int, Thing] = {}
        self.named_at: dict[int, Thing] = {}
        for thing in things:
            self.thing_at.update(dict.fromkeys(thing.words, thing))
            self.named_at.update(dict.fromkeys(thing.nouns, thing))

    def named(self, runs: Iterable[Run]) -> list[Thing]:
        """The things whose nouns are among `runs`."""
        return list(dict.fromkeys(self.named_at[run[-1]] for run in runs if run[-1] in self.named_at))

    def described(self, runs: Iterable[Run]) -> set[int]:
        """All the words of the things that `runs` name, which is what `*` stands for."""
        return {index for thing in self.named(runs) for index in thing.words}

    def nouns(self, runs: Sequence[Run]) -> tuple[Run, ...]:
        """Those of `runs` that name the first thing among them. Failing that, the last is taken for the noun."""
        first = next(iter(self.named(runs)), None)
        return tuple(run for run in runs if self.named_at.get(run[-1]) is first) if first else tuple(runs[-1:])
