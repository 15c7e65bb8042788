"""Statistics for two arms drawn from the same prompts and seeds."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats


class Comparison(NamedTuple):
    gain: float  # mean of arm minus baseline
    low: float  # the gain's 95% bootstrap interval
    high: float
    p_value: float  # Wilcoxon signed rank
    fixed: int  # pictures that score higher than their baseline
    spoiled: int

    def points(self) -> str:
        return f"{100 * self.gain:+.1f} ({100 * self.low:+.1f} to {100 * self.high:+.1f})"


def compare(baseline: ArrayLike, arm: ArrayLike) -> Comparison:
    """Scores are (prompt, seed). The interval resamples whole prompts, since a prompt's seeds go together."""
    differences = np.asarray(arm, float) - np.asarray(baseline, float)
    gain, per_prompt = float(differences.mean()), differences.mean(axis=1)
    low, high = -np.inf, np.inf
    if len(per_prompt) > 1:
        low, high = stats.bootstrap([per_prompt], np.mean, method="percentile", rng=0).confidence_interval
    p_value = stats.wilcoxon(per_prompt).pvalue if per_prompt.any() else 1.0
    return Comparison(
        gain, float(low), float(high), float(p_value), int((differences > 0).sum()), int((differences < 0).sum())
    )
