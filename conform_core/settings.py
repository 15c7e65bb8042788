"""What a user can choose, and the published step sizes."""

import math
import re
import unicodedata
from dataclasses import dataclass, replace
from typing import Literal, get_args

from .modes import METHODS, Method, Mode

Objective = Literal["conform", "attend_and_excite", "divide_and_bind", "a_star"]


@dataclass(frozen=True)
class Settings:
    """The defaults are the paper's. `window` and `refine_at` are shares of the way from noise to picture."""

    mode: Mode = "paper"
    strength: float = 1.0
    temperature: float = 0.5
    window: float = 0.5
    refine_at: tuple[float, ...] = (0.0, 0.2, 0.4)
    refinements: int = 20
    smoothing: bool = True
    previous_maps: bool = True
    objective: Objective = "conform"
    presence: float = 0.0  # the weight of Attend-and-Excite's loss, added to the objective

    def __post_init__(self) -> None:
        for name, valid, expected in (
            ("mode", self.mode in METHODS, f"one of {', '.join(METHODS)}"),
            ("strength", 0 <= self.strength < math.inf, "0 or more"),
            ("temperature", 0 < self.temperature < math.inf, "above 0"),
            ("window", 0 < self.window <= 1, "above 0 and at most 1"),
            ("refine_at", all(0 <= point <= 1 for point in self.refine_at), "numbers from 0 to 1"),
            ("refinements", self.refinements >= 0, "0 or more"),
            ("objective", self.objective in get_args(Objective), f"one of {', '.join(get_args(Objective))}"),
            ("presence", 0 <= self.presence < math.inf, "0 or more"),
        ):
            if not valid:
                raise ValueError(f"CONFORM: {name} is {getattr(self, name)!r}. Set it to {expected}.")

    @property
    def method(self) -> Method:
        return METHODS[self.mode]

    @property
    def takes_shares(self) -> bool:
        """Whether the loss has a softmax over tokens, and so a use for the maps of ungrouped ones."""
        return self.presence > 0 or self.objective in ("attend_and_excite", "divide_and_bind")


@dataclass(frozen=True)
class Calibration:
    """Step sizes, in units of the model's unit-variance input, and the price of a gradient."""

    paper_rate: float = 20.0  # multiplies the raw gradient; the paper's, for SD1.5
    fast_reach: float = 0.02  # RMS of all fast updates together; more draws extra subjects
    fast_limit: float = 0.02  # RMS of one fast update at most; RTD's single step
    fast_cost: float = 2.3  # time of one fast gradient through every layer, in plain forward passes
    sharpness: float = 100.0  # multiplies the maps before the softmax over tokens; Attend-and-Excite's, for SD1.x
    moving_reach: float = 0.054  # in place of `fast_reach` with a place or a count; JEDI's 18 steps of 0.003

    def for_latent(self, numbers: int) -> "Calibration":
        """A latent smaller than SD1.5's gets steps as long as SD1.5's, and so a larger RMS."""
        growth = max(1, math.sqrt(16_384 / numbers))
        sizes = ("fast_reach", "fast_limit", "moving_reach")
        return replace(self, **{name: growth * getattr(self, name) for name in sizes})


def parse_points(text: str) -> tuple[float, ...]:
    """Numbers separated by commas, semicolons or spaces."""
    text = unicodedata.normalize("NFKC", text)
    # "0,2" could be a decimal comma or two points; "0,0.2" can only be two.
    ambiguous = re.search(r"(?<![\d.])\d+,\d+(?![\d.])", text)
    try:
        if not ambiguous:
            return tuple(float(point) for point in re.findall(r"[^\s,;]+", text))
    except ValueError:
        pass
    raise ValueError(f"CONFORM: refine_at is {text!r}. Write numbers from 0 to 1 with a dot, like 0, 0.2, 0.4.")
