"""Every arm against every other, as in Figure 11 of the Imagen 3 report."""

from .. import wording
from ..records import Measure
from ..statistics import Gain, Summary, Verdict, head_to_head
from ..tables import Cell, Table

ARROWS = {Verdict.BETTER: "▲", Verdict.WORSE: "▼"}
HOLLOW_ARROWS = {Verdict.BETTER: "△", Verdict.WORSE: "▽"}
NOTE = (
    "The row's gain over the column. ▲ the row is better, ▼ it is worse. "
    "△ and ▽ are significant alone, but not once corrected for the number of pairs. No mark: not clear."
)


def cell(gain: Gain | None, measure: Measure) -> Cell:
    if gain is None:
        return Cell("")
    amount = wording.change(gain.paired.gain, measure)
    if gain.verdict in ARROWS:
        return Cell(f"{ARROWS[gain.verdict]} {amount}", gain.verdict.name.lower())
    if (alone := gain.verdict_by(gain.paired.p_value)) in HOLLOW_ARROWS:
        return Cell(f"{HOLLOW_ARROWS[alone]} {amount}", f"{alone.name.lower()} faint")
    return Cell(amount, "faint")


def matrix(summary: Summary) -> Table | None:
    arms = list(summary.results.arms)
    if (measure := summary.headline) is None or len(arms) < 3:
        return None
    gains = head_to_head(summary.results, measure)
    rows = {arm: [cell(gains.get((arm, other)), measure) for other in arms] for arm in arms}
    return Table(f"Every pair of arms, on {wording.label(measure)}", arms, rows, NOTE)
