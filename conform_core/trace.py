"""What guidance saw and did for one prompt."""

from dataclasses import dataclass, field

from torch import Tensor

from .guide import Update
from .scene import Scene


@dataclass
class Trace:
    scene: Scene[int]
    losses: list[Tensor] = field(default_factory=list)  # per update, a value per picture
    skipped: list[Tensor] = field(default_factory=list)  # per update and picture: the gradient was not finite
    moved: list[Tensor] = field(default_factory=list)  # per update and picture: the latent changed
    steps: list[int] = field(default_factory=list)  # per update
    steered_steps: set[int] = field(default_factory=set)
    # Per step that was read, (batch, phrase, height, width): each subject's owner and then its parts.
    maps: dict[int, Tensor] = field(default_factory=dict)

    @property
    def labels(self) -> list[str]:
        """One for each of `maps`."""
        return [phrase.label for subject in self.scene.subjects for phrase in subject.phrases]

    @property
    def changed_picture(self) -> bool:
        return bool(self.steered_steps) or any(pictures.any() for pictures in self.moved)

    def add(self, step: int, update: Update) -> None:
        self.losses.append(update.loss)
        self.skipped.append(update.skipped)
        self.moved.append(update.moved)
        self.steps.append(step)
        self.maps[step] = update.group_maps
