"""What guidance did in one sampling run."""

from collections.abc import Callable
from dataclasses import dataclass, field

from .trace import Trace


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
        groups = " / ".join(s.label for trace in self.traces if trace.losses for s in trace.scene.subjects)
        plural = "s" * (self.updates != 1)
        rival = "" if self.objective == "conform" else f"{self.objective}, "
        text = f"Guided {groups}: {rival}{self.mode} mode, {self.updates} update{plural}, {self.seconds:.1f} s."
        if skipped := sum(bool(pictures.any()) for trace in self.traces for pictures in trace.skipped):
            text += f" Skipped {skipped} whose gradient was not finite; try the model in bf16 or fp32."
        return text


# Called after each update, and once more when the report is finished.
Observer = Callable[[Report], None]
