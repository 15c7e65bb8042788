"""Does it help, and at what cost? In plain words, and no surer than the figures."""

import math
from dataclasses import dataclass

from .. import wording
from ..records import PLAIN, Measure
from ..statistics import FEWEST_PROMPTS, Gain, Summary, Verdict, mean, median, scored_prompts, scores
from ..wording import counted, listed

MODES = ("fast", "paper")  # the pack's own arms, which the question is about
EFFECTS = {Verdict.BETTER: "helped", Verdict.WORSE: "did harm", Verdict.UNCLEAR: "made no clear difference"}
GROUPS = {Verdict.BETTER: "Better than", Verdict.WORSE: "Worse than", Verdict.UNCLEAR: "Not clearly different from"}
AGAINST_REROLLING = {
    Verdict.BETTER: "beat",
    Verdict.WORSE: "lost to",
    Verdict.UNCLEAR: "neither clearly beat nor lost to",
}


@dataclass(frozen=True)
class Answer:
    heading: str
    arms: dict[str, list[str]]  # sentences about each featured arm
    remarks: list[str]


def by_verdict(gains: dict[str, Gain]) -> dict[Verdict, list[str]]:
    arms = {verdict: [arm for arm, gain in gains.items() if gain.verdict is verdict] for verdict in Verdict}
    return {verdict: names for verdict, names in arms.items() if names}


def heading(summary: Summary, featured: list[str]) -> str:
    gains = {arm: summary.gains[arm] for arm in featured if arm in summary.gains}
    if not featured:
        return f"Only {PLAIN} pictures were drawn, so there is nothing to compare."
    if summary.headline is None or not gains:
        return "No judge compared these pictures, so this run shows only the cost."
    if not any(gain.testable for gain in gains.values()):
        return "This run has too few prompts to tell."
    verdicts = by_verdict(gains)
    if set(verdicts) == {Verdict.UNCLEAR}:
        return f"This run cannot tell whether {'it' if len(gains) > 1 else next(iter(gains))} helps."
    opening = "By a weak measure" if summary.headline.weak else "In this run"
    return f"{opening}, {'; '.join(f'{listed(arms)} {EFFECTS[verdict]}' for verdict, arms in verdicts.items())}."


def gain_sentences(summary: Summary, arm: str, measure: Measure) -> list[str]:
    gain = summary.gains[arm]
    after, before = (wording.score(mean(scores(summary.results, name, measure)), measure) for name in (arm, PLAIN))
    sentences = [f"It scored {after}, against {before} for {PLAIN}."]
    if gain.has_interval:
        unit = " points" if measure.binary else ""
        amount = wording.change(gain.paired.gain, measure) + unit
        sentences.append(f"The gain is {amount} (likely range {wording.interval(gain, measure)}).")
    if gain.verdict is Verdict.UNCLEAR and (gain.paired.fixed or gain.paired.spoiled):
        sentences.append("Chance cannot be ruled out.")
    if measure.binary:
        sentences.append(f"It fixed {counted(gain.paired.fixed, 'picture')} and spoiled {gain.paired.spoiled:,}.")
    return sentences


def cost_sentences(summary: Summary, arm: str) -> list[str]:
    ratio = median(summary.results.arms[arm].time_ratio)
    if math.isnan(ratio):
        return [f"It was not timed against {PLAIN}."]
    sentences = [f"A picture took {ratio:.2f} times as long."]
    if (reroll := summary.rerolls.get(arm)) and reroll.gain and reroll.gain.testable:
        sentences.append(f"It {AGAINST_REROLLING[reroll.gain.verdict]} re-rolling for that time and keeping the best.")
    return sentences


def remarks(summary: Summary, featured: list[str]) -> list[str]:
    if (measure := summary.headline) is None:
        return []
    prompts = scored_prompts(summary.results, measure)
    lines = [f"Judged by “{wording.label(measure)}” on {counted(prompts, 'prompt')}. {measure.meaning}"]
    if prompts < FEWEST_PROMPTS:
        return [*lines, f"Run at least {FEWEST_PROMPTS} prompts, and preferably dozens."]
    if any(reroll.gain for arm, reroll in summary.rerolls.items() if arm in featured):
        lines.append("Re-rolling is shown at its best: it always keeps the picture that the judge scores best.")
    others = by_verdict({arm: gain for arm, gain in summary.gains.items() if arm not in featured})
    groups = " ".join(f"{GROUPS[verdict]} {PLAIN}: {listed(arms)}." for verdict, arms in others.items())
    return [*lines, f"The other arms. {groups}"] if others else lines


def answer(summary: Summary) -> Answer:
    others = [arm for arm in summary.results.arms if arm != PLAIN]
    featured = [arm for arm in MODES if arm in others] or others
    arms = {}
    for arm in featured:
        judged = gain_sentences(summary, arm, summary.headline) if summary.headline and arm in summary.gains else []
        arms[arm] = judged + cost_sentences(summary, arm)
    return Answer(heading(summary, featured), arms, remarks(summary, featured))
