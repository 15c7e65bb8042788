"""The report's plots, as SVG."""

import io
import math
import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..records import PLAIN, Measure
from ..rerolling import best_of
from ..statistics import Summary, mean, median, merits

STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "report",
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
}
COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#b8860b", "#444444"
MARKERS = "os^Dv"  # no factor in common with the colours' number, so that 30 arms look different
GREY = "#888888"
WIDTH = 5.2  # inches
LONGEST_NAME = 24


def shortened(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 1]}…"


def scale(measure: Measure) -> int:
    return 100 if measure.binary else 1


def axis_label(measure: Measure) -> str:
    return f"Gain over {PLAIN}{', points' if measure.binary else ''}{' (weak measure)' if measure.weak else ''}"


def marks(summary: Summary, measure: Measure) -> Iterator[tuple[str, list[float], str, str]]:
    """Per arm: its name, its gain and the interval's ends, its colour and its marker."""
    for index, (arm, gain) in enumerate(summary.gains.items()):
        ends = (gain.paired.low, gain.paired.high) if gain.has_interval else (math.nan, math.nan)
        values = [scale(measure) * value for value in (gain.paired.gain, *ends)]
        yield arm, values, COLOURS[index % len(COLOURS)], MARKERS[index % len(MARKERS)]


def gain_by_arm(summary: Summary, measure: Measure) -> Figure:
    count = len(summary.gains)
    figure = Figure((WIDTH, 1 + 0.36 * count))
    axes = figure.subplots()
    axes.axvline(0, color=GREY, linewidth=1)
    for row, (_, (gain, *ends), colour, marker) in enumerate(marks(summary, measure)):
        axes.plot(ends, [row, row], color=colour)
        axes.plot(gain, row, marker, color=colour)
    axes.set_yticks(range(count), map(shortened, summary.gains))
    axes.set(xlabel=axis_label(measure), ylim=(count - 0.5, -0.5))
    return figure


def draw_rerolling(axes: Axes, summary: Summary, measure: Measure, longest: float) -> None:
    plain = merits(summary.results, PLAIN, measure)
    draws = range(1, min(math.ceil(longest), summary.results.seeds) + 1)
    if len(draws) > 1:
        gains = [scale(measure) * mean(best_of(plain, count) - plain) for count in draws]
        axes.plot(draws, gains, "--", color=GREY, label="re-rolling, at best")


def gain_against_time(summary: Summary, measure: Measure, ratios: dict[str, float]) -> Figure:
    figure = Figure((WIDTH, 3.4 + 0.125 * len(ratios)))
    axes = figure.subplots()
    axes.axhline(0, color=GREY, linewidth=1)
    axes.plot(1, 0, "o", color=GREY, markerfacecolor="white", label=PLAIN, zorder=3)
    draw_rerolling(axes, summary, measure, max(ratios.values()))
    for arm, (gain, *ends), colour, marker in marks(summary, measure):
        if arm in ratios:
            axes.plot([ratios[arm]] * 2, ends, color=colour, alpha=0.4)
            axes.plot(ratios[arm], gain, marker, color=colour, label=shortened(arm))
    axes.set(xlabel=f"Time, as a multiple of {PLAIN}", ylabel=axis_label(measure))
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=10)
    return figure


def svg(figure: Figure) -> Markup:
    text = io.StringIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, with its own fonts
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    document = text.getvalue()
    return Markup(document[document.index("<svg") :])  # matplotlib has escaped the text in it


def plots(summary: Summary) -> dict[str, Markup]:
    """By caption."""
    if (measure := summary.headline) is None or not summary.gains:
        return {}
    ratios = {arm: median(summary.results.arms[arm].time_ratio) for arm in summary.gains}
    timed = {arm: ratio for arm, ratio in ratios.items() if math.isfinite(ratio)}
    with matplotlib.rc_context(STYLE):
        figures = {"Gain, with its 95% interval. Right is better.": gain_by_arm(summary, measure)}
        if timed:
            figures["Gain against time. Up and left is better."] = gain_against_time(summary, measure, timed)
        return {caption: svg(figure) for caption, figure in figures.items()}
