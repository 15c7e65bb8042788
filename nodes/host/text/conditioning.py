"""The record that carries a prompt's groups inside its conditioning."""

from dataclasses import dataclass

GROUPS_KEY = "conform_groups"


@dataclass(frozen=True)
class TokenGroup:
    """One subject with its attributes.

    `words` holds each word's positions along the conditioning's token axis, and `nouns` says which of the words
    name the subject.
    """

    label: str
    words: tuple[tuple[int, ...], ...]
    nouns: tuple[int, ...] = (-1,)

    @property
    def positions(self) -> tuple[int, ...]:
        return tuple(position for word in self.words for position in word)

    @property
    def is_noun(self) -> list[bool]:
        """For each of `positions`."""
        naming = {position for index in self.nouns for position in self.words[index]}
        return [position in naming for position in self.positions]


@dataclass(frozen=True)
class PromptGroups:
    """`note` says why there are fewer than two groups, when there is more to say than that."""

    groups: tuple[TokenGroup, ...]
    note: str = ""
