"""Statistics for arms drawn from the same prompts and seeds. Scores are series by prompt and seed, or NaN."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special, stats
from statsmodels.stats.multitest import multipletests

LEVEL = 0.05


@dataclass(frozen=True)
class Gain:
    mean: float  # of arm minus baseline
    low: float  # the 95% interval; NaN if the prompts are too few or show no spread, which is not certainty
    high: float
    p: float
    fixed: int  # pictures that score higher than their baseline
    spoiled: int

    @property
    def verdict(self) -> str:
        if self.p >= LEVEL or self.low <= 0 <= self.high:
            return "unclear"
        return "better" if self.mean > 0 else "worse"


def mean(scores: pd.Series) -> float:
    """Every prompt weighs the same."""
    return float(scores.groupby(level="prompt").mean().mean())


def fewest_prompts(comparisons: int) -> int:
    """With fewer, even prompts that all agree are within chance."""
    return math.floor(math.log2(2 * comparisons / LEVEL)) + 1


def signed_rank_p(differences: NDArray[Any]) -> float:
    # SciPy counts zeros when it picks the normal approximation, which makes 4 changes among 100 prompts significant.
    changes = differences[differences != 0]
    if len(changes) < 2:
        return 1.0
    if len(changes) > 13:
        return float(stats.wilcoxon(changes).pvalue)
    # The exact test that `wilcoxon` makes on few tied values, without ranking them anew for each choice of signs.
    signed_ranks = np.sign(changes) * stats.rankdata(abs(changes))
    return float(stats.permutation_test([signed_ranks], np.sum, permutation_type="samples").pvalue)


def compare(baseline: pd.Series, arm: pd.Series) -> Gain:
    """The prompt is the unit, since a prompt's seeds go together."""
    differences = (arm - baseline).dropna()
    per_prompt = differences.groupby(level="prompt").mean().round(12)  # so that 0.3 - 0.2 ties with 0.2 - 0.1
    low = high = math.nan
    if len(per_prompt) >= fewest_prompts(1) and per_prompt.nunique() > 1:
        low, high = stats.t.interval(1 - LEVEL, len(per_prompt) - 1, per_prompt.mean(), per_prompt.sem())
    p = signed_rank_p(per_prompt.to_numpy())
    return Gain(per_prompt.mean(), low, high, p, int((differences > 0).sum()), int((differences < 0).sum()))


def compare_all[Key](pairs: Mapping[Key, tuple[pd.Series, pd.Series]]) -> dict[Key, Gain]:
    """Each (baseline, arm), with Holm's correction for their number."""
    gains = {key: compare(*pair) for key, pair in pairs.items()}
    corrected = multipletests([gain.p for gain in gains.values()], method="holm")[1] if gains else []
    return {key: replace(gain, p=float(p)) for (key, gain), p in zip(gains.items(), corrected, strict=True)}


def best_of_whole(scores: NDArray[Any], draws: int) -> NDArray[Any]:
    count = len(scores)
    if not 1 < draws <= count:
        return scores if draws == 1 else scores * math.nan
    others_best_first = -np.sort(-np.where(np.eye(count), -np.inf, scores))[:, :-1]
    # The chance that each is the best of the other draws.
    chance = special.comb(np.arange(count - 1)[::-1], draws - 2) / special.comb(count - 1, draws - 1)
    return scores + (others_best_first - scores[:, None]).clip(min=0) @ chance


def best_of(scores: pd.Series, draws: float) -> pd.Series:
    """The expected highest score among each seed's picture and `draws - 1` others of the same prompt.

    The expectation is exact, over every choice of the others. 2.25 draws are 3 a quarter of the time, and otherwise 2.
    A prompt with too few seeds gets NaN.
    """

    def expected(own: pd.Series) -> NDArray[Any]:
        fewer, more = (best_of_whole(own.to_numpy(float), whole(draws)) for whole in (math.floor, math.ceil))
        return fewer + draws % 1 * (more - fewer)

    return scores.dropna().groupby(level="prompt").transform(expected)
