"""Which sampling steps get updates, how many, and of what size.

Everything goes by noise level: `progress` is 0 at pure noise and 1 at the finished picture.
"""

import bisect
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .settings import Calibration, Settings

# The paper's 50 DDIM steps start at timestep 981 of 0..999 and lie 20 apart.
PAPER_STEP = 0.02
ROUNDING = 1e-4
# A run of one sliver, such as a refiner's last step, would otherwise stand for billions.
MOST_STEPS = 1000
# As shares of the window. At pure noise no map says where its subject will be, and later the layout is fixed.
FAST_SPAN = (0.75, 1.0)
MOVING_SPAN = (0.35, 0.9)  # a subject must be sent to its place before it settles elsewhere
PURE_NOISE = 20  # as a noise ratio. SD's and SDXL's first is 14.6, at which their maps already show a layout
STEPS_PER_UPDATE = 8
USUAL_SHIFT = 3
# As progress. Steering waits until each subject has its place, and looks again as the outlines sharpen.
STEER_FROM = 0.5
READ_AGAIN = 0.5
ARRANGE_UNTIL = 0.75  # later steps only add detail, and a large subject may reach past its side
# A boost costs a pass, and these are the fewest passes of a run that can spare it. Places gain the most.
PASSES_TO_BOOST_PLACES, PASSES_TO_BOOST_COLOURS = 8, 16


@dataclass(frozen=True)
class Step:
    index: int
    updates: int
    size: float
    time: float = 0  # on the paper's clock


class Boosts(NamedTuple):
    """Which kinds of steering are boosted, once each."""

    places: bool = False
    colours: bool = False


NO_BOOSTS = Boosts()


def paper_clock(progress: float) -> float:
    """Progress as the paper counts it, so that its step i is at i / 50."""
    return (999 * progress - 18) / 1000


def formed(progress: Sequence[float], noise_ratios: Sequence[float] | None) -> Sequence[float]:
    """How far the layout has formed. It shows when the noise is a few times the picture, on any model's schedule.

    This is the progress of a flow with the usual shift at the same ratio, or the model's own if that is further.
    """
    if noise_ratios is None:
        return progress
    pairs = zip(progress, noise_ratios, strict=True)
    return [max(value, USUAL_SHIFT / (USUAL_SHIFT + ratio)) if value >= ROUNDING else value for value, ratio in pairs]


def steps_holding(points: Iterable[float], progress: Sequence[float]) -> list[int]:
    """The step in which each point of the paper's clock falls, leaving out those that this run does not pass."""
    clock = [paper_clock(value) for value in progress]
    found = (
        bisect.bisect(clock, point + ROUNDING) if point else bisect.bisect(progress, ROUNDING, hi=1) for point in points
    )
    return [after - 1 for after in found if 0 < after < len(progress)]


def whole_run_steps(progress: Sequence[float]) -> int:
    """How many steps the whole way takes at this run's pace. A last step that is only a sliver does not count."""
    paces = [(len(run) - 1) / (run[-1] - run[0]) for run in (progress, progress[:-1]) if run[-1] > run[0]]
    return round(min(*paces, MOST_STEPS))


def affordable(wanted: Boosts, progress: Sequence[float], settings: Settings, passes_per_step: int) -> Boosts:
    if not settings.method.boosts or progress[-1] <= progress[0]:
        return NO_BOOSTS
    passes = round((len(progress) - 1) / (progress[-1] - progress[0])) * passes_per_step  # a last sliver counts
    return Boosts(
        wanted.places and passes >= PASSES_TO_BOOST_PLACES, wanted.colours and passes >= PASSES_TO_BOOST_COLOURS
    )


def fast_update_count(steps: float, passes_per_step: int, cost: float, boosts: Boosts = NO_BOOSTS) -> int:
    """As many gradients as fit in 40% more time at 8 steps, 30% at 20 and 15% at 50, with a quarter for steering."""
    spare_steps = min(0.4 * steps, 5 + 0.05 * steps)
    return max(1, int((0.75 * spare_steps * passes_per_step - sum(boosts)) / cost))


def plan(
    progress: Sequence[float],
    settings: Settings,
    calibration: Calibration,
    passes_per_step: int = 2,
    moves: bool = False,
    noise_ratios: Sequence[float] | None = None,
    boosts: Boosts = NO_BOOSTS,
) -> list[Step]:
    """The guided steps of a run, given its progress before each step and after the last.

    `passes_per_step` is 2 with classifier-free guidance and 1 without. `moves` says that a subject has a place or a
    count. `noise_ratios`, one for each of `progress`, are the noise's size over the picture's. `boosts` take their
    time from the updates.
    """
    if len(progress) < 2 or progress[-1] <= progress[0] or settings.strength == 0 or settings.method.updates == "none":
        return []
    steps = whole_run_steps(progress)
    if settings.method.updates == "few":
        progress = formed(progress, noise_ratios)
    clock = [paper_clock(value) for value in progress]
    window = [
        i
        for i, time in enumerate(clock[:-1])
        if time + PAPER_STEP <= settings.window + ROUNDING or progress[i] < ROUNDING
    ]

    if settings.method.updates == "every_step":
        # A step that holds a refinement point takes that point's time, though it starts a little before.
        refined = {i: point for point in sorted(settings.refine_at) for i in steps_holding([point], progress)}
        rate = settings.strength * calibration.paper_rate
        return [
            Step(
                i,
                updates=1 + settings.refinements * (i in refined),
                size=rate * math.sqrt(1 - max(clock[i], 0) / 1.96),
                time=refined.get(i, clock[i]),
            )
            for i in window
        ]

    # A run over part of the way gets its share of a whole run's updates.
    count = fast_update_count(steps, passes_per_step, calibration.fast_cost, boosts)
    count = count if moves else min(count, max(1, steps // STEPS_PER_UPDATE))
    reach = calibration.moving_reach if moves else calibration.fast_reach
    size = settings.strength * min(reach / count, calibration.fast_limit)
    start, end = (settings.window * share for share in (MOVING_SPAN if moves else FAST_SPAN))
    points = (start + (end - start) * (n + 0.5) / count for n in range(count))
    held = [min(i, window[-1]) for i in steps_holding(points, progress) if window]
    is_blank = progress[0] < ROUNDING and (noise_ratios is None or noise_ratios[0] > PURE_NOISE)
    if is_blank and len(progress) > 2 and progress[1] <= settings.window + ROUNDING:
        held = [max(i, 1) for i in held]  # a few-step flow's first step is long, and starts at pure noise
    return [Step(i, updates, size, clock[i]) for i, updates in sorted(Counter(held).items())]


@dataclass(frozen=True)
class Watch:
    """What is done in ordinary steps: those in which attention is read, and those in which it is steered."""

    read: frozenset[int] = frozenset()
    described: frozenset[int] = frozenset()  # colours and parts are steered
    arranged: frozenset[int] = frozenset()  # places are steered
    boosted: frozenset[int] = frozenset()


def watch(progress: Sequence[float], settings: Settings, steps: Sequence[Step], boosts: Boosts = NO_BOOSTS) -> Watch:
    """Attention is read before the first of `steps`, to choose its depth, and while steering finds its ground."""
    if not settings.method.steers or settings.strength == 0 or progress[-1] <= progress[0]:
        return Watch()
    described = [i for i in range(1, len(progress) - 1) if progress[i] + 0.01 >= STEER_FROM]
    arranged = [i for i in range(len(progress) - 1) if progress[i] + 0.01 < ARRANGE_UNTIL and settings.method.arranges]
    read = [
        *[step.index - 1 for step in steps if step.index][:1],
        *(i - 1 for i in described[:1]),
        *steps_holding([READ_AGAIN], progress),
    ]
    # Each at the step where its steering begins, so a run in two parts is boosted once.
    boosted = [0] * (boosts.places and progress[0] < ROUNDING)
    boosted += [i for i in described[:1] if boosts.colours and progress[i - 1] + 0.01 < STEER_FROM]
    read = [i for i in read if 0 <= i < len(progress) - 2]
    return Watch(*map(frozenset, (read, described, arranged, boosted)))
