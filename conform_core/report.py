"""What guidance did in one sampling run."""

from collections.abc import Callable
from dataclasses import dataclass, field

from torch import Tensor

from .guide import Update


@dataclass
class Trace:
    """One guided prompt."""

    labels: list[str]
    losses: list[Tensor] = field(default_factory=list)  # per update, a value per picture
    maps: dict[int, Tensor] = field(default_factory=dict)  # per guided step, (batch, group, height, width)
    skipped: list[Tensor] = field(default_factory=list)
    steps: list[int] = field(default_factory=list)  # per update

    def add(self, step: int, update: Update) -> None:
        self.losses.append(update.loss)
        self.skipped.append(update.skipped)
        self.steps.append(step)
        self.maps[step] = update.group_maps


@dataclass
class Report:
    mode: str
    steps: int
    traces: list[Trace] = field(default_factory=list)
    position: float = 0  # in sampling steps, with a step's updates as its fractions
    seconds: float = 0
    reason: str = ""  # why nothing was guided, if it comes to that
    finished: bool = False
    objective: str = "conform"

    @property
    def updates(self) -> int:
        return sum(len(trace.losses) for trace in self.traces)

    def summary(self) -> str:
        if not self.updates:
            return f"Not guided: {self.reason}"
        groups = " / ".join(label for trace in self.traces if trace.losses for label in trace.labels)
        plural = "s" * (self.updates != 1)
        rival = "" if self.objective == "conform" else f"{self.objective}, "
        text = f"Guided {groups}: {rival}{self.mode} mode, {self.updates} update{plural}, {self.seconds:.1f} s."
        if skipped := sum(bool(pictures.any()) for trace in self.traces for pictures in trace.skipped):
            text += f" Skipped {skipped} whose gradient was not finite; try the model in bf16 or fp32."
        return text


# Called after each update, and once more when the report is finished.
Observer = Callable[[Report], None]
