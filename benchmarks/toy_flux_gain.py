"""What guidance does for the toy Flux model of demo/train_flux.py, with the reversed sign as a control."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))
from harness.environment import enter

enter()

import argparse
from collections.abc import Sequence
from unittest.mock import patch

import numpy as np
from comfyui_conform.conform_core.scoring import Scorer
from comfyui_conform.demo.judge import PALETTE, judge
from comfyui_conform.demo.scenes import COLOURS, SHAPES, Thing
from comfyui_conform.demo.toy_flux import load_toy_flux
from numpy.typing import NDArray

from benchmarks.demo_gain import PLAIN, Arm, Study, table
from benchmarks.paired import compare

STEPS = 20
HALF_A_THING = min(shape.sum() for shape in SHAPES.values()) / 2


def judge_with_colours(picture: NDArray[np.float32], asked: Sequence[Thing]) -> tuple[bool, ...]:
    """The judge's verdict, then whether every colour asked for is there in any shape. This toy's shapes are poor."""
    nearest = PALETTE[np.square(picture[:, :, None] - PALETTE).sum(-1).argmin(-1)]
    pixels = [(nearest == COLOURS[thing.colour]).all(-1).sum() for thing in asked]
    return *judge(picture, asked), bool(min(pixels) >= HALF_A_THING)


@patch("benchmarks.demo_gain.judge", judge_with_colours)
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path)
    parser.add_argument("--strengths", nargs="+", type=float, default=[1.0], help="of fast mode")
    parser.add_argument("--split", choices=["tune", "report"], default="report")
    parser.add_argument("--prompts", type=int, default=100)
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    study = Study(options.weights, options.split, options.prompts, options.seeds, load_toy_flux, scheduler="simple")

    loss = Scorer.contrast
    results = {"plain": study.verdicts(PLAIN, STEPS, "euler")}
    for strength in options.strengths:
        arm = Arm("fast", strength)
        results[f"strength {strength:g}"] = study.verdicts(arm, STEPS, "euler")
        with patch.object(Scorer, "contrast", lambda *args: -loss(*args)):
            results[f"strength {strength:g}, sign reversed"] = study.verdicts(arm, STEPS, "euler")
    print(table({name: np.array(verdicts)[..., :-1] for name, verdicts in results.items()}))
    colours = {name: np.array(verdicts)[..., -1] for name, verdicts in results.items()}
    print("\n| Arm | Both colours % | Gain (95% interval) |\n|---|---|---|")
    for name, found in colours.items():
        gain = "" if name == "plain" else compare(colours["plain"], found).points()
        print(f"| {name} | {100 * found.mean():.1f} | {gain} |")


if __name__ == "__main__":
    main()
