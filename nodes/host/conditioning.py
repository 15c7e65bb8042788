"""The record that carries a prompt's groups inside its conditioning."""

from dataclasses import dataclass

GROUPS_KEY = "conform_groups"


@dataclass(frozen=True)
class TokenGroup:
    """One subject with its attributes.

    `words` holds each word's positions along the conditioning's token axis.
    """

    label: str
    words: tuple[tuple[int, ...], ...]

    @property
    def positions(self) -> tuple[int, ...]:
        return tuple(position for word in self.words for position in word)


@dataclass(frozen=True)
class PromptGroups:
    """`note` says why there are fewer than two groups, when there is more to say than that."""

    groups: tuple[TokenGroup, ...]
    note: str = ""
