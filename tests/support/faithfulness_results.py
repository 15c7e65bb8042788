"""Made-up results of the faithfulness benchmark."""

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.faithfulness.arms import read_arm
from benchmarks.faithfulness.records import Measure
from benchmarks.faithfulness.tables import Results

CORRECT = Measure("correct", "Every subject is there.")


def series(grid):
    """From (prompt, seed)."""
    return pd.DataFrame(np.array(grid, float)).rename_axis(index="prompt", columns="seed").stack(future_stack=True)


def results_of(arms, measures=(CORRECT,), time=1.25, folder=None, text="prompt {}"):
    """An arm is a grid for each measure. With `folder`, a picture's colour is its arm's length, its prompt and seed."""
    rows = []
    for arm, grids in arms.items():
        grids = np.array(grids, float).reshape(len(measures) or 1, *np.shape(grids)[-2:])
        for prompt, seed in np.ndindex(grids.shape[1:]):
            row = {"arm": arm, "prompt": text.format(prompt), "seed": seed, "device": "cpu", "guided": 1.0}
            row |= {"seconds": 2.0, "time": time, "drift": 0.25}
            rows.append(row | {measure.name: grids[at, prompt, seed] for at, measure in enumerate(measures)})
            if folder:
                rows[-1]["file"] = str(file := folder / f"job_{len(arm)}.{prompt}" / f"{seed}.png")
                file.parent.mkdir(exist_ok=True)
                Image.new("RGB", (16, 16), (len(arm), prompt, seed)).save(file)
    scores = pd.DataFrame(rows).set_index(["arm", "prompt", "seed"])
    sets = {"all": list(scores.index.unique("prompt"))}
    return Results("a model", "8 steps", list(map(read_arm, arms)), list(measures), scores, sets)
