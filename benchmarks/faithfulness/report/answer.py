"""Does it help, and at what cost? In plain words, and no surer than the figures."""

import math

from ..arms import PLAIN
from ..paired import fewest_prompts, mean
from ..tables import Results, change, shown

EFFECTS = {"better": "helped", "worse": "did harm", "unclear": "made no clear difference"}


def about(results: Results, arm: str) -> str:
    gain, measure, time = results.gains[arm], results.measured[0], results.time(arm)
    after, before = (shown(mean(results.headline(name)), measure) for name in (arm, PLAIN))
    said = [f"{arm} scored {after}, against {before} for {PLAIN}: a change of {change(gain, measure)}."]
    if gain.verdict == "unclear" and (gain.low > 0 or gain.high < 0):
        said.append(
            "That range leaves out zero, but chance could still give it: too few prompts changed the same way, "
            f"for the number of arms tried (Holm p {gain.p:.2f})."
        )
    said.append(f"A picture took {time:.2f} times as long." if math.isfinite(time) else "It was not timed.")
    return " ".join(said)


def answer(results: Results) -> tuple[str, list[str]]:
    """A heading, and paragraphs."""
    if not results.gains:
        return "No judge compared two arms, so this run shows only the cost.", []
    measure, needed = results.measured[0], fewest_prompts(len(results.gains))
    paragraphs = [about(results, arm) for arm in results.gains]
    paragraphs.append(f"Judged by “{measure.name}”. {measure.meaning}")
    if (prompts := results.prompts_with(measure)) < needed:
        return f"Too few prompts to tell: {prompts}. These arms need at least {needed}, and better dozens.", paragraphs
    effects = "; ".join(f"{arm} {EFFECTS[gain.verdict]}" for arm, gain in results.gains.items())
    return f"In this run, {effects}.", paragraphs
