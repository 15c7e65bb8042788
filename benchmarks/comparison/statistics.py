"""A comparison's figures: means, paired gains, and what they allow us to say."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum
from itertools import combinations
from typing import TypeVar

import numpy as np

from benchmarks.paired import Comparison, compare, holm, prompt_means

from .records import PLAIN, Grid, Measure, Results
from .rerolling import best_of

LEVEL = 0.05
FEWEST_PROMPTS = 6  # five that all agree still happen by chance one time in 16

Key = TypeVar("Key")


class Verdict(Enum):
    BETTER = "better"
    WORSE = "worse"
    UNCLEAR = "not clear"


@dataclass(frozen=True)
class Gain:
    """Positive is an improvement, whichever way the measure runs."""

    paired: Comparison
    holm_p: float

    @property
    def testable(self) -> bool:
        return self.paired.prompts >= FEWEST_PROMPTS

    @property
    def has_interval(self) -> bool:
        """Prompts that all agree give an interval of no width, which is not certainty."""
        return self.testable and self.paired.low < self.paired.high

    def verdict_by(self, p_value: float) -> Verdict:
        if p_value >= LEVEL or self.paired.low <= 0 <= self.paired.high:
            return Verdict.UNCLEAR
        return Verdict.BETTER if self.paired.gain > 0 else Verdict.WORSE

    @property
    def verdict(self) -> Verdict:
        return self.verdict_by(self.holm_p)

    def reversed(self) -> "Gain":
        gain, low, high, p_value, fixed, spoiled, prompts = self.paired
        return Gain(Comparison(-gain, -high, -low, p_value, spoiled, fixed, prompts), self.holm_p)


@dataclass(frozen=True)
class Reroll:
    draws: float  # plain pictures in the time of one of the arm's; NaN if it was not timed
    score: float
    gain: Gain | None  # of the arm over re-rolling; None without a time or enough seeds


def mean(values: Grid) -> float:
    """Every prompt weighs the same, as in the gains."""
    per_prompt = prompt_means(values)
    return float(per_prompt.mean()) if len(per_prompt) else math.nan


def median(values: Grid) -> float:
    return math.nan if np.isnan(values).all() else float(np.nanmedian(values))


def scores(results: Results, arm: str, measure: Measure) -> Grid:
    return results.arms[arm].scores.get(measure.name, np.full((len(results.cases), results.seeds), np.nan))


def direction(measure: Measure) -> int:
    return 1 if measure.higher_is_better else -1


def merits(results: Results, arm: str, measure: Measure) -> Grid:
    """Scores turned so that higher is better."""
    return direction(measure) * scores(results, arm, measure)


def scored_prompts(results: Results, measure: Measure) -> int:
    return len(prompt_means(scores(results, PLAIN, measure)))


def measured(results: Results) -> list[Measure]:
    """The measures that apply to some prompt. The first is the headline."""
    return [measure for measure in results.measures if scored_prompts(results, measure)]


def corrected_gains(pairs: Mapping[Key, tuple[Grid, Grid]]) -> dict[Key, Gain]:
    """Compares each (baseline, arm) as one family of tests, without those that share no scored picture."""
    found = {key: paired for key, pair in pairs.items() if (paired := compare(*pair)).prompts}
    corrected = holm([paired.p_value for paired in found.values()])
    return {key: Gain(paired, float(p)) for (key, paired), p in zip(found.items(), corrected, strict=True)}


def gains_over(results: Results, baseline: str, measure: Measure) -> dict[str, Gain]:
    base = merits(results, baseline, measure)
    return corrected_gains({arm: (base, merits(results, arm, measure)) for arm in results.arms if arm != baseline})


def head_to_head(results: Results, measure: Measure) -> dict[tuple[str, str], Gain]:
    """By (arm, opponent), both ways round."""
    merit = {arm: merits(results, arm, measure) for arm in results.arms}
    gains = corrected_gains({(arm, other): (merit[other], merit[arm]) for other, arm in combinations(merit, 2)})
    return gains | {(other, arm): gain.reversed() for (arm, other), gain in gains.items()}


def rerolls(results: Results, measure: Measure) -> dict[str, Reroll]:
    """Each guided arm against the best of the plain pictures that take the same time."""
    ratios = {arm: median(outcome.time_ratio) for arm, outcome in results.arms.items() if outcome.guided}
    draws = {arm: max(1.0, round(ratio, 2)) for arm, ratio in ratios.items() if math.isfinite(ratio)}
    kept = {arm: best_of(merits(results, PLAIN, measure), count) for arm, count in draws.items()}
    gains = corrected_gains({arm: (best, merits(results, arm, measure)) for arm, best in kept.items()})
    timed = {arm: Reroll(draws[arm], direction(measure) * mean(best), gains.get(arm)) for arm, best in kept.items()}
    return {arm: timed.get(arm, Reroll(math.nan, math.nan, None)) for arm in ratios}


def only_prompts(results: Results, rows: list[int]) -> Results:
    arms = {
        arm: replace(
            outcome,
            scores={name: grid[rows] for name, grid in outcome.scores.items()},
            seconds=outcome.seconds[rows],
            time_ratio=outcome.time_ratio[rows],
            drift=outcome.drift[rows],
        )
        for arm, outcome in results.arms.items()
    }
    cases = tuple(results.cases[row] for row in rows)
    return replace(
        results, cases=cases, arms=arms, picture=lambda arm, row, seed: results.picture(arm, rows[row], seed)
    )


def rows_by_prompt_set(results: Results) -> dict[str, list[int]]:
    rows: dict[str, list[int]] = {}
    for row, case in enumerate(results.cases):
        rows.setdefault(case.prompt_set, []).append(row)
    return rows


@dataclass(frozen=True)
class Summary:
    """The figures that the tables, the plots and the answer share."""

    results: Results
    headline: Measure | None  # None if nothing was judged
    gains: dict[str, Gain]  # over plain
    rerolls: dict[str, Reroll]


def summarise(results: Results) -> Summary:
    if not (measures := measured(results)):
        return Summary(results, None, {}, {})
    return Summary(results, measures[0], gains_over(results, PLAIN, measures[0]), rerolls(results, measures[0]))
