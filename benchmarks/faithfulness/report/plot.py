"""Gain against time, as a picture for the report."""

import base64
import io
import math

from matplotlib.figure import Figure

from ..arms import PLAIN
from ..paired import best_of, mean
from ..tables import Results


def gain_against_time(results: Results) -> str:
    """A data URI, or nothing if no arm was both judged and timed."""
    times = {arm: time for arm in results.gains if math.isfinite(time := results.time(arm))}
    if not times:
        return ""
    figure, plain = Figure((6, 4), layout="constrained"), results.headline(PLAIN)
    axes = figure.subplots()
    draws = range(1, math.ceil(max(times.values())) + 1)
    axes.plot(draws, [mean(best_of(plain, n) - plain) for n in draws], "--", color="grey", label="re-rolling, at best")
    for arm, time in times.items():
        gain = results.gains[arm]
        axes.errorbar(time, gain.mean, gain.high - gain.mean, fmt="o", label=arm.replace("$", r"\$"))
    axes.set(xlabel=f"Time, as a multiple of {PLAIN}", ylabel=f"Gain in {results.measured[0].name}")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(file := io.BytesIO(), format="svg")
    return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"
