"""What a user gets by drawing several plain pictures and keeping the best."""

import math

import numpy as np
from scipy import stats

from .records import Grid


def best_of_whole(scores: Grid, draws: int) -> Grid:
    if draws == 1:
        return scores
    expected = np.full_like(scores, np.nan)
    counts = (~np.isnan(scores)).sum(axis=1)
    for count in np.unique(counts[counts >= draws]):
        prompts = np.flatnonzero(counts == count)[:, None]
        best_first = np.argsort(-scores[prompts[:, 0]], axis=1)[:, :count]  # NaN sorts last
        ranked = scores[prompts, best_first]
        # The chance that the best of the other draws is the i-th best of the other seeds.
        chance = stats.nhypergeom.pmf(np.arange(count - 1), count - 1, count - draws, 1)
        # A picture is replaced only by one that ranks above it.
        replaced, replacement = np.zeros(count), np.zeros_like(ranked)
        replaced[1:], replacement[:, 1:] = chance.cumsum(), (chance * ranked[:, :-1]).cumsum(axis=1)
        expected[prompts, best_first] = replacement + (1 - replaced) * ranked
    return expected


def best_of(scores: Grid, draws: float) -> Grid:
    """The expected highest score among each seed's picture and `draws - 1` others of the same prompt.

    The expectation is exact, over every choice of the others. 2.25 draws are 3 a quarter of the time, and otherwise 2.
    A prompt with too few scored seeds gets NaN.
    """
    fewer, more = best_of_whole(scores, math.floor(draws)), best_of_whole(scores, math.ceil(draws))
    return fewer + draws % 1 * (more - fewer)
