"""Made-up results of a comparison."""

import numpy as np
from PIL import Image

from benchmarks.comparison.records import Case, Measure, Outcome, Results

CORRECT = Measure("correct", "Every subject is there.", binary=True)


def outcome(scores, *, ratio=1.0, guided=False, measure=CORRECT, **other_scores):
    grid = np.array(scores, float)
    by_name = {measure.name: grid} | {name: np.array(other, float) for name, other in other_scores.items()}
    ratios = np.zeros_like(grid) + ratio
    return Outcome("An arm.", by_name, 2 * ratios, ratios, np.full_like(grid, 0.25), guided)


def results_of(arms, *measures):
    """A picture's colour is its arm's index, its prompt's and its seed's."""
    prompts, seeds = arms["plain"].seconds.shape
    cases = tuple(Case(f"prompt {index}", (), "all") for index in range(prompts))

    def picture(arm, prompt, seed):
        return Image.new("RGB", (16, 16), (list(arms).index(arm), prompt, seed))

    return Results("A run", {"Model": "demo"}, (), cases, seeds, measures or (CORRECT,), arms, picture)
