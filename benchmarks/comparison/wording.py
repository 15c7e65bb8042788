"""Figures as text."""

import math
from collections.abc import Sequence

from .records import Measure
from .statistics import Gain

MISSING = "n/a"


def number(value: float, form: str, unit: str = "") -> str:
    return f"{value:{form}}{unit}" if math.isfinite(value) else MISSING


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"


def label(measure: Measure) -> str:
    flags = ["weak"] * measure.weak + ["lower is better"] * (not measure.higher_is_better)
    return f"{measure.name} ({', '.join(flags)})" if flags else measure.name


def score(value: float, measure: Measure) -> str:
    return number(value, ".1%" if measure.binary else ".3f")


def change(value: float, measure: Measure) -> str:
    """In percentage points for a binary measure."""
    shown, digits = (100 * value, 1) if measure.binary else (value, 3)
    return f"{shown + 0.0:+.{digits}f}"  # adding zero drops the sign of -0.0


def interval(gain: Gain, measure: Measure) -> str:
    if gain.has_interval:
        return f"{change(gain.paired.low, measure)} to {change(gain.paired.high, measure)}"
    return "same for every prompt" if gain.testable else "too few prompts"


def gain_with_interval(gain: Gain, measure: Measure) -> str:
    return f"{change(gain.paired.gain, measure)} ({interval(gain, measure)})"


def probability(p_value: float) -> str:
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"
