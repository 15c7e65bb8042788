"""The ways of guiding. A new mode is a record here."""

from dataclasses import dataclass
from typing import Literal

Mode = Literal["paper", "fast", "keep_layout"]

# With fewer steps, the paper's 60 refinements would cost many times the run itself.
FEWEST_PAPER_STEPS = 15


@dataclass(frozen=True)
class Method:
    # every_step: the paper's many steps down the raw gradient. few: a handful, each of a set size.
    updates: Literal["every_step", "few", "none"]
    chooses_heads: bool  # per picture, from all layers; otherwise it averages the family's fixed layers
    steers: bool
    arranges: bool = False  # steering also keeps each subject to its place
    boosts: bool = False  # where time allows, the latent moves further the way that steering has sent it
    focuses: bool = False  # adds a term that gives each subject ground of its own, or contrast alone draws extra ones


METHODS: dict[Mode, Method] = {
    "paper": Method("every_step", chooses_heads=False, steers=False),
    "fast": Method("few", chooses_heads=True, steers=True, arranges=True, boosts=True, focuses=True),
    "keep_layout": Method("none", chooses_heads=True, steers=True),
}


def auto_mode(is_papers_model: bool, steps: int) -> Mode:
    return "paper" if is_papers_model and steps >= FEWEST_PAPER_STEPS else "fast"
