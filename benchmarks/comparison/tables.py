"""A comparison's tables, for the terminal, the docs and the report."""

import math
import re
from dataclasses import dataclass

from . import wording
from .records import PLAIN, Measure, Results
from .statistics import (
    FEWEST_PROMPTS,
    Gain,
    Summary,
    gains_over,
    mean,
    measured,
    median,
    scored_prompts,
    scores,
    summarise,
)
from .wording import MISSING, counted, label, number

REFERENCE = "paper"  # the arm that the ablations vary

WEAK = "Weak: in the Imagen 3 report, CLIP agreed with people on 43% of model pairs. Do not decide by a weak measure."
MARKUP = re.compile(r"[\\`*\[\]|$&~]|<(?!0\.001$)|(?<![^\W_])_|_(?![^\W_])")


@dataclass(frozen=True)
class Cell:
    text: str
    tone: str = ""  # a class in the report's style sheet


Row = dict[str, Cell]  # by column heading


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]  # after the arm's name
    rows: dict[str, list[Cell]]  # by arm
    note: str = ""


def tabulate(title: str, rows: dict[str, Row], note: str = "") -> Table:
    """The longest row gives the columns, and the others are blank where they lack one."""
    columns = max((list(row) for row in rows.values()), key=len)
    cells = {arm: [row.get(column, Cell("")) for column in columns] for arm, row in rows.items()}
    return Table(title, columns, cells, note)


def gain_cells(gain: Gain | None, measure: Measure, *, count_pictures: bool = True) -> Row:
    if gain is None:
        return {}
    p_values = {"p": gain.paired.p_value, "Holm p": gain.holm_p}
    row = {"Gain (95% interval)": Cell(wording.gain_with_interval(gain, measure), gain.verdict.name.lower())}
    row |= {name: Cell(wording.probability(p) if gain.testable else MISSING) for name, p in p_values.items()}
    if measure.binary and count_pictures:
        row |= {"Fixed": Cell(str(gain.paired.fixed)), "Spoiled": Cell(str(gain.paired.spoiled))}
    return row


def mean_cell(results: Results, arm: str, measure: Measure) -> Cell:
    return Cell(wording.score(mean(scores(results, arm, measure)), measure))


def cost_cells(results: Results, arm: str) -> Row:
    outcome = results.arms[arm]
    return {
        "Drift": Cell("" if arm == PLAIN else number(mean(outcome.drift), ".3f")),
        "Seconds": Cell(number(median(outcome.seconds), ".2f")),
        "Time": Cell("" if arm == PLAIN else number(median(outcome.time_ratio), ".2f", "x")),
    }


def extent(results: Results, measure: Measure | None) -> str:
    prompts = counted(len(results.cases), "prompt")
    if measure and (scored := scored_prompts(results, measure)) < len(results.cases):
        prompts = f"{scored} of {prompts}"
    return f"{prompts}, {counted(results.seeds, 'seed')} each"


def main_table(summary: Summary, *, other_means: bool = True) -> Table:
    results, headline = summary.results, summary.headline
    if headline is None:
        costs = {arm: cost_cells(results, arm) for arm in results.arms}
        return tabulate(f"Cost: {extent(results, None)}", costs, "No judge scored these pictures.")
    measures = measured(results)
    others = measures[1:] if other_means else []
    rows = {
        arm: {"Mean": mean_cell(results, arm, headline)}
        | gain_cells(summary.gains.get(arm), headline)
        | cost_cells(results, arm)
        | {label(measure): mean_cell(results, arm, measure) for measure in others}
        for arm in results.arms
    }
    notes = [
        f"Gains are over {PLAIN}, paired by prompt and seed{', in percentage points' if headline.binary else ''}.",
        "p is Wilcoxon's on the prompts' means; Holm p corrects it for the number of arms.",
    ]
    if not all(gain.testable for gain in summary.gains.values()):
        notes.append(f"An interval or a p needs at least {FEWEST_PROMPTS} prompts.")
    if unused := [measure.name for measure in results.measures if measure not in measures]:
        notes.append(f"No prompt has a value for {wording.listed(unused)}.")
    if any(measure.weak for measure in (headline, *others)):
        notes.append(WEAK)
    return tabulate(f"Score on {label(headline)}: {extent(results, headline)}", rows, " ".join(notes))


def means_table(results: Results) -> Table | None:
    if len(measures := measured(results)) < 2:
        return None
    rows = {arm: {label(measure): mean_cell(results, arm, measure) for measure in measures} for arm in results.arms}
    return tabulate("Means on every measure", rows, WEAK if any(measure.weak for measure in measures) else "")


def measure_table(results: Results, measure: Measure) -> Table:
    gains = gains_over(results, PLAIN, measure)
    rows = {
        arm: {"Mean": mean_cell(results, arm, measure)} | gain_cells(gains.get(arm), measure) for arm in results.arms
    }
    note = f"{measure.meaning} {WEAK}" if measure.weak else measure.meaning
    return tabulate(f"Score on {label(measure)}: {extent(results, measure)}", rows, note)


def reroll_table(summary: Summary) -> Table | None:
    results, headline = summary.results, summary.headline
    if headline is None or not summary.rerolls:
        return None
    rows = {}
    for arm, reroll in summary.rerolls.items():
        if math.isnan(reroll.draws):
            kept = "not timed"
        elif math.isnan(reroll.score):
            kept = f"needs {math.ceil(reroll.draws)} seeds"
        else:
            kept = wording.score(reroll.score, headline)
        rows[arm] = {
            "Mean": mean_cell(results, arm, headline),
            "Plain pictures in its time": Cell(number(reroll.draws, ".2f")),
            "Best of those": Cell(kept),
        } | gain_cells(reroll.gain, headline, count_pictures=False)
    note = (
        "Gains are over drawing plain pictures for the same time and keeping the best. "
        "The judge that scores also picks, and picking takes no time, so this is a best case for re-rolling."
    )
    return tabulate(f"Against re-rolling for equal time, on {label(headline)}", rows, note)


def reference_table(summary: Summary) -> Table | None:
    results, headline = summary.results, summary.headline
    if headline is None or REFERENCE not in results.arms:
        return None
    gains = gains_over(results, REFERENCE, headline)
    if set(gains) <= {PLAIN}:  # the main table has that pair
        return None
    rows = {arm: gain_cells(gain, headline) for arm, gain in gains.items()}
    note = f"Gains are over {REFERENCE}, so a negative one means that {REFERENCE} did better."
    return tabulate(f"Head to head with {REFERENCE}, on {label(headline)}", rows, note)


def escaped(text: str) -> str:
    return MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def as_markdown(table: Table) -> str:
    """Padded, so that it also reads in a terminal."""
    texts = [["Arm", *table.columns], *([arm, *(cell.text for cell in row)] for arm, row in table.rows.items())]
    lines = [[escaped(text) for text in line] for line in texts]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    grid = "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
    return f"{escaped(table.title)}\n\n{grid}\n\n{escaped(table.note)}\n"


def markdown(results: Results) -> str:
    summary = summarise(results)
    tables = main_table(summary), reroll_table(summary), reference_table(summary)
    return "\n".join(as_markdown(table) for table in tables if table)
