"""What guidance did in one sampling run: a report while it runs, and its outcome as plain data."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from .trace import Trace

Status = Literal["waiting", "running", "guided", "not_guided", "stopped"]


@dataclass(frozen=True)
class Reason:
    """Why nothing was guided. Programs read `code`. `cause` follows "Not guided:", and `remedy` is a sentence."""

    code: str
    cause: str
    remedy: str = ""


STRENGTH_ZERO = Reason("strength_zero", "strength is 0.", "Set it to 1 to guide.")
DENOISE_ZERO = Reason("denoise_zero", "denoise is 0, so nothing was sampled.", "Set it to 1.")
NOT_CALLED = Reason(
    "not_called",
    "the sampler did not call CONFORM.",
    "Give it steps to run, or use KSampler or SamplerCustom in its place.",
)
NO_GUIDANCE = Reason(
    "no_guidance",
    "the prompt has groups, but no CONFORM Guidance node is in use.",
    "Put one between the model and the sampler.",
)
NOT_DUE = Reason(
    "not_due", "no guidance was due while the grouped prompt was active.", "Start its timestep range at 0."
)
NOT_FINITE = Reason("not_finite", "no gradient was finite.", "Try the model in bf16 or fp32.")
NO_EFFECT = Reason(
    "no_effect", "the updates left the picture as it was.", "Check for an empty mask or a zeroed prompt."
)


def counted(count: int, thing: str) -> str:
    return f"{count} {thing}{'s' * (count != 1)}"


@dataclass(frozen=True)
class Outcome:
    """What the page, the log and the API tell of a run. docs/api.md describes the fields."""

    status: Status
    mode: str = ""
    objective: str = "conform"
    subjects: tuple[str, ...] = ()
    updates: int = 0
    steered_steps: int = 0
    skipped: int = 0
    seconds: float = 0
    seed: int | None = None
    reason: Reason | None = None
    notes: tuple[str, ...] = ()

    @property
    def summary(self) -> str:
        if self.status == "waiting":
            return "Running."
        if self.status == "stopped":
            return "Stopped before the picture was done."
        if self.reason:
            said = [f"Not guided: {self.reason.cause}", self.reason.remedy]
            return " ".join(filter(None, said + [note for note in self.notes if note not in " ".join(said)]))
        facts = [self.objective] * (self.objective != "conform") + [f"{self.mode} mode"]
        work = {"update": self.updates, "steered step": self.steered_steps}
        facts += [counted(count, thing) for thing, count in work.items() if count]
        if self.status == "running":
            return f"Sampling: {', '.join(facts)} so far."
        facts += [f"{self.seconds:.1f} s"] * bool(self.updates)
        skipped = [f"Skipped {self.skipped} whose gradient was not finite. {NOT_FINITE.remedy}"] * bool(self.skipped)
        return " ".join([f"Guided {' / '.join(self.subjects)}: {', '.join(facts)}.", *skipped, *self.notes])

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"summary": self.summary}


@dataclass
class Report:
    mode: str
    steps: int
    traces: list[Trace] = field(default_factory=list)
    position: float = 0  # in sampling steps, with a step's updates as its fractions
    seconds: float = 0
    reason: Reason | None = None  # told only if the picture was not changed; the traces give one where it is None
    finished: bool = False
    objective: str = "conform"
    seed: int | None = None
    notes: list[str] = field(default_factory=list)  # sentences for the user, told after the scenes' own notes
    started: float = field(default_factory=time.monotonic)

    @property
    def updates(self) -> int:
        return sum(len(trace.losses) for trace in self.traces)

    def outcome(self) -> Outcome:
        changed = [trace for trace in self.traces if trace.changed_picture]
        status: Status = "running" if not self.finished else "guided" if changed else "not_guided"
        skipped = sum(bool(pictures.any()) for trace in self.traces for pictures in trace.skipped)
        reason = self.reason or (NOT_FINITE if skipped else NO_EFFECT if self.updates else NOT_DUE)
        notes = [*(trace.scene.note for trace in self.traces), *self.notes]
        return Outcome(
            status,
            self.mode,
            self.objective,
            subjects=tuple(subject.label for trace in changed for subject in trace.scene.subjects),
            updates=self.updates,
            steered_steps=len({step for trace in self.traces for step in trace.steered_steps}),
            skipped=skipped,
            seconds=round(self.seconds, 3),
            seed=self.seed,
            reason=reason if status == "not_guided" else None,
            notes=tuple(dict.fromkeys(filter(None, notes))),
        )

    def summary(self) -> str:
        return self.outcome().summary


# Called after each update or steered step, and once more when the report is finished.
Observer = Callable[[Report], None]
