"""Statistics for two arms drawn from the same prompts and seeds."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

DIGITS = 12  # figures are rounded to these, so that 0.3 - 0.2 ties with 0.2 - 0.1
MOST_ENUMERATED = 13


class Comparison(NamedTuple):
    gain: float  # mean of arm minus baseline
    low: float  # the gain's 95% bootstrap interval
    high: float
    p_value: float  # Wilcoxon signed rank
    fixed: int  # pictures that score higher than their baseline
    spoiled: int
    prompts: int  # those with a value in both arms

    def points(self) -> str:
        return f"{100 * self.gain:+.1f} ({100 * self.low:+.1f} to {100 * self.high:+.1f})"


def prompt_means(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """The mean over seeds, for each prompt that has a value."""
    return np.nanmean(scores[~np.isnan(scores).all(axis=1)], axis=1)


def signed_rank_p(differences: NDArray[np.float64]) -> float:
    # SciPy counts zeros when it picks the normal approximation, which makes 4 changes among 100 prompts significant.
    changes = differences[differences != 0]
    if len(changes) < 2:
        return 1.0
    if len(changes) > MOST_ENUMERATED:
        return float(stats.wilcoxon(changes).pvalue)
    # The exact test that `wilcoxon` makes on few tied values, without ranking them anew for each choice of signs.
    signed_ranks = np.sign(changes) * stats.rankdata(abs(changes))
    return float(stats.permutation_test([signed_ranks], np.sum, permutation_type="samples").pvalue)


def compare(baseline: ArrayLike, arm: ArrayLike) -> Comparison:
    """Scores are (prompt, seed), or NaN. The interval resamples whole prompts, since a prompt's seeds go together."""
    differences = np.asarray(arm, float) - np.asarray(baseline, float)
    per_prompt = prompt_means(differences)
    gain = per_prompt.mean() if len(per_prompt) else np.nan
    low, high = -np.inf, np.inf
    if len(per_prompt) > 1:
        low, high = stats.bootstrap([per_prompt], np.mean, method="percentile", rng=0).confidence_interval
    fixed, spoiled = int((differences > 0).sum()), int((differences < 0).sum())
    gain, low, high = np.round([gain, low, high], DIGITS).tolist()
    return Comparison(gain, low, high, signed_rank_p(per_prompt.round(DIGITS)), fixed, spoiled, len(per_prompt))


def holm(p_values: ArrayLike) -> NDArray[np.float64]:
    """The p-values of several tests, corrected for their number (Holm 1979)."""
    raw = np.asarray(p_values, float)
    order = raw.argsort()
    ascending = np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1))
    return ascending.clip(max=1)[order.argsort()]
