"""Judges the finished pictures, and gathers all that is known of each into one table."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from PIL.Image import Image
from tqdm import tqdm

from .jobs import Job, digest, version_of
from .records import BenchmarkError, Judge, Measure

JUDGE_CODE = "benchmarks/faithfulness/judges/*", "benchmarks/faithfulness/english.py", "demo/judge.py"
Values = list[dict[str, float]]  # per picture


def remembered(job: Job, key: str, measure: Callable[[list[int]], Values]) -> Values:
    """Values are stored with their pictures, so that judging resumes too."""
    known = {seed: job.facts[str(seed)]["scores"] for seed in job.seeds}
    if seeds := [seed for seed in job.seeds if key not in known[seed]]:
        for seed, values in zip(seeds, measure(seeds), strict=True):
            known[seed][key] = values
        job.save()
    return [known[seed][key] for seed in job.seeds]


def rows_of(block: list[Job], judges: list[Judge], failed: dict[str, str]) -> list[dict[str, Any]]:
    picture, plain, rows = cache(Job.picture), block[0], []

    def drift(job: Job, seeds: list[int]) -> Values:
        pairs = (np.asarray(picture(job, seed), np.float32) - np.asarray(picture(plain, seed)) for seed in seeds)
        return [{"drift": float(np.sqrt(np.square(difference).mean())) / 255} for difference in pairs]

    def verdicts(judge: Judge, job: Job, seeds: list[int]) -> Values:
        pictures: list[Image] = [picture(job, seed) for seed in seeds]
        return judge.score(pictures, job.case)

    for job in block:
        found = [remembered(job, f"drift {plain.key}", partial(drift, job))]
        for judge in (judge for judge in judges if judge.name not in failed):
            key = f"{judge.name} {digest(repr(job.case.subjects), version_of(*JUDGE_CODE))}"
            try:
                found.append(remembered(job, key, partial(verdicts, judge, job)))
            except BenchmarkError as error:
                failed[judge.name] = f"The {judge.name} judge did not run. {error}"
        for seed, *values in zip(job.seeds, *found, strict=True):
            own, twin = job.facts[str(seed)], plain.facts[str(seed)]
            row = {"arm": job.arm.name, "prompt": job.case.text, "seed": seed, "file": str(job.path(seed))}
            row |= {name: own.get(name) for name in ("device", "seconds", "guided", "remark")}
            compares = own["seconds"] and twin["seconds"] and own["server"] == twin["server"]
            row["time"] = own["seconds"] / twin["seconds"] if compares else None
            rows.append(row | {name: value for each in values for name, value in each.items()})
    return rows


def score(blocks: Sequence[list[Job]], judges: list[Judge]) -> tuple[pd.DataFrame, list[Measure], list[str]]:
    """A row for each picture, by arm, prompt and seed; the measures taken; and notes for the reader."""
    failed: dict[str, str] = {}
    rows = [row for block in tqdm(blocks, "Judging", leave=False, delay=2) for row in rows_of(block, judges, failed)]
    scores = pd.DataFrame(rows).astype({"seconds": float, "time": float, "guided": float})
    measures = [each for judge in judges if judge.name not in failed for each in judge.measures if each.name in scores]
    remarks = scores[scores.remark.fillna("") != ""].groupby(["arm", "remark"]).size()
    notes = [f"{arm}, {count:,} pictures: {remark}" for (arm, remark), count in remarks.items()]
    return scores.set_index(["arm", "prompt", "seed"]), measures, [*failed.values(), *notes]
