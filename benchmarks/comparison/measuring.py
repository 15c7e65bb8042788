"""Judges the finished pictures, and gathers everything measured about each arm."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from PIL.Image import Image
from tqdm import tqdm

from .arms import ARMS
from .jobs import Job
from .records import PLAIN, Case, ComparisonError, Grid, Judge, Measure, Outcome
from .store import Store

Values = list[dict[str, float]]  # per picture of a job


class Measuring:
    """Every value is stored as it comes, so that judging resumes too."""

    def __init__(self, blocks: Sequence[Sequence[Job]], cases: Sequence[Case], seeds: int, store: Store) -> None:
        self.store, self.shape = store, (len(cases), seeds)
        self.rows = {case: row for row, case in enumerate(cases)}
        self.jobs = [job for block in blocks for job in block]
        self.at = {(job.arm, self.rows[job.case], seed): job for job in self.jobs for seed in job.seeds}
        self.grids: defaultdict[tuple[str, str], Grid] = defaultdict(lambda: np.full(self.shape, np.nan))

    def picture(self, arm: str, row: int, seed: int) -> Image:
        return self.store.picture(self.at[arm, row, seed], seed)

    def plain_twin(self, job: Job) -> Job:
        return self.at[PLAIN, self.rows[job.case], job.seeds.start]

    def enter(self, job: Job, values: Values) -> None:
        for seed, by_name in zip(job.seeds, values, strict=True):
            for name, value in by_name.items():
                self.grids[job.arm, name][self.rows[job.case], seed] = value

    def measure(self, label: str, function: Callable[[Job, list[Image]], Values]) -> None:
        found = []
        for job in tqdm(self.jobs, label, unit=" jobs", leave=False, delay=1):
            kind = f"{label} {job.case.subjects}"
            if (values := self.store.get(job, kind)) is None:
                values = function(job, [self.store.picture(job, seed) for seed in job.seeds])
                self.store.put(job, kind, values)
            found.append((job, values))
        for job, values in found:
            self.enter(job, values)

    def judge(self, judges: Iterable[Judge]) -> tuple[list[Measure], list[str]]:
        """The measures taken, and a note on each judge that could not run."""
        measures: list[Measure] = []
        notes = []
        for judge in judges:
            try:
                self.measure(f"Judge {judge.name}", lambda job, pictures: judge.score(pictures, job.case))  # noqa: B023
                measures += judge.measures
            except ComparisonError as error:
                notes.append(f"The {judge.name} judge did not run. {error}")
        return measures, notes

    def drift(self, job: Job, pictures: list[Image]) -> Values:
        plain = (np.asarray(self.store.picture(self.plain_twin(job), seed), np.float32) for seed in job.seeds)
        differences = (np.asarray(picture) - twin for picture, twin in zip(pictures, plain, strict=True))
        return [{"drift": float(np.sqrt(np.square(difference).mean())) / 255} for difference in differences]

    def times(self, job: Job) -> Values:
        own, plain = self.store.receipt(job), self.store.receipt(self.plain_twin(job))
        values = {"seconds": own.seconds / len(job.seeds)} if own.seconds else {}
        if own.seconds and plain.seconds and own.server == plain.server:
            values["time ratio"] = own.seconds / plain.seconds
        return [values] * len(job.seeds)

    def outcomes(self, arms: Sequence[str], measures: Sequence[Measure]) -> dict[str, Outcome]:
        self.measure("Drift", self.drift)
        for job in self.jobs:
            self.enter(job, self.times(job))
        return {
            arm: Outcome(
                ARMS[arm].meaning,
                {measure.name: self.grids[arm, measure.name] for measure in measures},
                self.grids[arm, "seconds"],
                self.grids[arm, "time ratio"],
                self.grids[arm, "drift"],
                guided=bool(ARMS[arm].guidance),
            )
            for arm in arms
        }
