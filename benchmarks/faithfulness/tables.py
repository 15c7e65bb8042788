"""A run's figures as tables, for the terminal and the report."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations

import pandas as pd

from .arms import PLAIN, Arm
from .paired import Gain, best_of, compare, compare_all, mean
from .records import Measure

Table = tuple[str, pd.DataFrame]  # with its title
Row = dict[str, str]


@dataclass
class Results:
    model: str
    sampling: str
    arms: list[Arm]  # plain comes first
    measures: list[Measure]
    scores: pd.DataFrame  # by arm, prompt and seed
    sets: dict[str, list[str]]  # the prompts of each
    stated_times: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @cached_property
    def by_arm(self) -> dict[str, pd.DataFrame]:
        return {arm.name: self.scores.xs(arm.name) for arm in self.arms}

    @property
    def others(self) -> list[str]:
        return [arm.name for arm in self.arms[1:]]

    def prompts_with(self, measure: Measure) -> int:
        return len(self.by_arm[PLAIN][measure.name].dropna().index.unique("prompt"))

    @cached_property
    def measured(self) -> list[Measure]:
        """Those that apply to some prompt. The first is the headline."""
        found = filter(self.prompts_with, self.measures)
        return sorted(found, key=lambda measure: (-self.prompts_with(measure), not measure.decides))

    def headline(self, arm: str) -> pd.Series:
        return self.by_arm[arm][self.measured[0].name]

    @cached_property
    def gains(self) -> dict[str, Gain]:
        return compare_all({arm: (self.headline(PLAIN), self.headline(arm)) for arm in self.others if self.measured})

    def time(self, arm: str) -> float:
        """As a multiple of plain's."""
        measured = self.by_arm[arm]["time"].dropna()
        return self.stated_times.get(arm, measured.median() if len(measured) else math.nan)

    def only(self, name: str) -> "Results":
        rows = self.scores.index.isin(self.sets[name], level="prompt")
        return replace(self, scores=self.scores[rows], sets={name: self.sets[name]})


def figure(value: float, form: str, unit: str = "") -> str:
    return f"{value + 0.0:{form}}{unit}" if math.isfinite(value) else "n/a"  # adding zero drops the sign of -0.0


def shown(value: float, measure: Measure) -> str:
    return figure(value, ".1%" if measure.binary else ".3f")


def change(gain: Gain, measure: Measure) -> str:
    """In percentage points for a binary measure."""
    scale, form = (100, "+.1f") if measure.binary else (1, "+.3f")
    amount, low, high = (figure(scale * value, form) for value in (gain.mean, gain.low, gain.high))
    return amount if math.isnan(gain.low) else f"{amount} ({low} to {high})"


def gain_cells(gain: Gain, measure: Measure) -> Row:
    p = "<0.001" if gain.p < 0.001 else f"{gain.p:.3f}"
    return {"Gain (95% interval)": change(gain, measure), "Holm p": p, "Verdict": gain.verdict}


def share(part: float, whole: float) -> str:
    return f"{part / whole:.1%} of {whole:.0f}" if whole else "n/a"


def repair_cells(results: Results, arm: str) -> Row:
    gain, before = results.gains[arm], results.headline(PLAIN).dropna()
    row = {"Fixed": str(gain.fixed), "Spoiled": str(gain.spoiled)}
    row["Failures gone, net"] = share(gain.fixed - gain.spoiled, (before == 0).sum())
    row["Right ones spoiled"] = share(gain.spoiled, before.sum())
    if results.measured[0].name == "success":
        miscoloured = (results.by_arm[PLAIN]["in place"] == 1) & (before == 0)
        row["Miscoloured mended"] = share(results.headline(arm)[miscoloured].sum(), miscoloured.sum())
    return row


def gains_rows(results: Results) -> list[Row]:
    rows = []
    for arm in results.by_arm if results.measured else ():
        measure = results.measured[0]
        rows.append({"Arm": arm, measure.name: shown(mean(results.headline(arm)), measure)})
        if arm != PLAIN:
            rows[-1] |= gain_cells(results.gains[arm], measure) | (repair_cells(results, arm) if measure.binary else {})
    return rows


def other_rows(results: Results) -> list[Row]:
    rows = []
    for arm, scores in results.by_arm.items():
        row = {"Arm": arm}
        for measure in results.measured[1:]:
            plain, own = results.by_arm[PLAIN][measure.name], scores[measure.name]
            row[measure.name] = shown(mean(own), measure) + f", {change(compare(plain, own), measure)}" * (arm != PLAIN)
        row["Seconds"] = figure(scores["seconds"].dropna().median(), ".3f")
        if arm != PLAIN:
            row["Time"] = figure(results.time(arm), ".2f", "x, stated" if arm in results.stated_times else "x")
            row |= {"Guided": figure(scores["guided"].mean(), ".0%"), "Drift": figure(mean(scores["drift"]), ".3f")}
        rows.append(row)
    return rows


def rerolls(results: Results) -> dict[tuple[str, str], pd.Series]:
    """For each timed, guided arm: the best of the plain pictures that take as long, by a picker who is never wrong."""
    times = {arm.name: results.time(arm.name) for arm in results.arms if arm.is_guided and results.measured}
    draws = {arm: max(1, round(time, 2)) for arm, time in times.items() if math.isfinite(time)}
    return {(arm, f"re-rolling, {n:g} draws"): best_of(results.headline(PLAIN), n) for arm, n in draws.items()}


def duel_rows(results: Results, every_pair: bool = False) -> list[Row]:
    """The first arm against each later one, and guided arms against re-rolling."""
    pairs = [pair for pair in combinations(results.others, 2) if every_pair or pair[0] == results.others[0]]
    opponents = {pair: results.headline(pair[1]) for pair in pairs if results.measured} | rerolls(results)
    gains = compare_all({pair: (scores, results.headline(pair[0])) for pair, scores in opponents.items()})
    rows = []
    for (arm, other), gain in gains.items():
        score = "needs more seeds" if math.isnan(gain.mean) else shown(mean(opponents[arm, other]), results.measured[0])
        rows.append({"Arm": arm, "Against": other, "Which scores": score} | gain_cells(gain, results.measured[0]))
    return rows


def tables(results: Results, every_pair: bool = False) -> list[Table]:
    plain = results.by_arm[PLAIN]
    extent = f"{len(plain):,} pictures an arm, from {len(plain.index.unique('prompt'))} prompts"
    found = [
        (f"Gain over plain: {extent}", gains_rows(results)),
        ("Other measures with their change, and cost", other_rows(results)),
        ("Head to head", duel_rows(results, every_pair)),
    ]
    return [(title, pd.DataFrame(rows).fillna("")) for title, rows in found if rows]


def by_set(results: Results) -> dict[str, Results]:
    return {name: results.only(name) for name in results.sets}


def markdown(results: Results) -> str:
    parts = [f"# {results.model}", f"{results.sampling}; on {'; '.join(results.scores.device.unique())}"]
    for name, part in (by_set(results) | ({"All sets together": results} if len(results.sets) > 1 else {})).items():
        parts.append(f"## {name}")
        for title, table in tables(part):
            parts += [title, table.to_markdown(index=False, disable_numparse=True)]
    return "\n\n".join(parts + results.notes)
