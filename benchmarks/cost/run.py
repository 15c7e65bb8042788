"""What each mode and each kind of pass costs against stock sampling, on random weights, in two columns.

Narrow: full depth and a tiny latent, on one thread, so that Python is nearly all of the time. Whole runs are timed,
and the median counts.
Full width: one pass of each kind is timed, and they are added up by the narrow runs' plans. A transformer is built
with one block and with three, and each time is extended to its real depth.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2]))
from harness.environment import enter

enter("diffusers")

import argparse
import os
from functools import partial
from statistics import median
from typing import Any

import torch

from benchmarks.cost.passes import CFG, GROUPS, MODELS, Stopwatch, Subject, Tally, row, seconds
from benchmarks.cost.rival import attend_and_excite_seconds
from harness.random_models import random_conditioning, random_unet, seeded
from harness.random_transformers import DESIGNS, random_latent, random_prompt, random_transformer

RUNS = ((8, 1.0), (20, CFG), (50, CFG))


def subject(name: str, side: int, narrow: bool, dtype: torch.dtype, blocks: int = 0) -> Subject:
    """`blocks` shortens a transformer."""
    if name not in DESIGNS:
        text: dict[str, Any] = {"context_dim": 32} if narrow else {}
        model = random_unet(name, narrow, dtype, **text)
        prompt = random_conditioning(model, "positive", GROUPS)
        return Subject(model, prompt, seeded("noise", (1, 4, side // 8, side // 8)))
    changes: dict[str, Any] = {key: blocks or DESIGNS[name].full[key] for key in DESIGNS[name].depth_keys}
    changes |= {"n_refiner_layers": 0, "pad_tokens_multiple": None} if name == "z-image" else {}
    model = random_transformer(name, narrow, dtype, **changes)
    return Subject(model, random_prompt(name, GROUPS), random_latent(name, (side // 16, side // 16)), blocks > 0)


def full_width(name: str, options: argparse.Namespace, depths: dict[str, float]) -> dict[str, float]:
    """Seconds for each kind of pass. `depths` are the shares of the blocks that each mode's update passes."""
    build = partial(subject, name, options.side, options.tiny, getattr(torch, options.dtype))
    if name not in DESIGNS:
        return Stopwatch(build(), options.rounds).seconds
    one, three = (Stopwatch(build(blocks), options.rounds).seconds for blocks in (1, 3))
    whole = DESIGNS[name].full[DESIGNS[name].depth_keys[0]]
    blocks = {kind: 3 if "set-up" in kind else whole * depths.get(kind.split()[0], 1) for kind in one}
    return {kind: one[kind] + (three[kind] - one[kind]) * (blocks[kind] - 1) / 2 for kind in one}


def added_up(times: dict[str, float], tally: Tally, mode: str, steps: int, cfg: float) -> float:
    step = times[f"step, CFG {cfg:g}"]
    more = sum(tally.kinds[kind] * (times[f"{kind}, CFG {cfg:g}"] - step) for kind in ("read", "steered"))
    more += tally.kinds["boost"] * times["steered, CFG 1"]
    return times["fast set-up"] + steps * step + more + tally.kinds["update"] * times.get(f"{mode} update", 0)


def report(name: str, options: argparse.Namespace) -> None:
    torch.set_num_threads(1)
    narrow = subject(name, 64, True, torch.float32)
    watch, runs = Stopwatch(narrow, 4 if options.tiny else 15), {}
    for steps, cfg in RUNS[:1] if options.tiny else RUNS:
        for mode, arm in (("paper", ""), ("fast", ""), ("fast", ", places"), ("keep_layout", "")):
            asked, ratios = narrow.with_places() if arm else narrow, []
            for _ in range(1 if mode == "paper" or options.tiny else 5 if steps == 8 else 3):
                tally, stock = Tally(), seconds(partial(narrow.run, narrow.model, steps, cfg))
                ratios.append(seconds(partial(tally.run, asked, mode, steps, cfg)) / stock)
            runs[mode, arm, steps, cfg] = tally, median(ratios)
    torch.set_num_threads(options.threads)
    depths = {mode: tally.depth for (mode, arm, *_), (tally, _) in runs.items() if not arm}
    full = full_width(name, options, depths)

    device, unit = narrow.model.load_device, f"step, CFG {CFG:g}"
    print(f"\n{name} on {device}. Full width: {options.side} px, {options.dtype}, {options.threads} threads.")
    print(f"A fast update passes {depths['fast']:.0%} of the layers.")
    print(f"A step with CFG takes {watch.seconds[unit]:.4f} s narrow and {full[unit]:.2f} s at full width.\n")
    print(f"| Pass, in steps with CFG | Narrow | Full width | Kernels | Waits |\n{'|---' * 5}|")
    for kind, time in sorted(watch.seconds.items()):
        counts = (watch.kernels[kind].launched, watch.kernels[kind].awaited) if kind in watch.kernels else ("", "")
        is_warm = kind in full and kind != "paper set-up" and "first" not in kind
        row(kind, time / watch.seconds[unit], full[kind] / full[unit] if is_warm else "", *counts)
    print("\n| Mode, times stock | Steps | CFG | Updates | Boosts | Read | Steered | Narrow | Full width |")
    print(f"{'|---' * 9}|")
    for (mode, arm, steps, cfg), (tally, ratio) in runs.items():
        ours = added_up(full, tally, mode, steps, cfg)
        counted = (tally.kinds[kind] for kind in ("update", "boost", "read", "steered"))
        row(mode + arm, steps, f"{cfg:g}", *map(int, counted), ratio, ours / (steps * full[f"step, CFG {cfg:g}"]))
    if name == "SD15":
        theirs = attend_and_excite_seconds(
            device, getattr(torch, options.dtype), 32 if options.tiny else 320, options.side
        )
        stock, ours = 50 * full[unit], 50 * full[unit] + 85 * full["paper update"]
        print(
            f"\nAttend-and-Excite, 50 steps, 85 updates: {theirs / stock:.2f}x stock, {theirs / ours:.2f}x paper mode"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help=", ".join(MODELS))
    parser.add_argument("--side", type=int, default=512, help="of the picture at full width, in pixels")
    parser.add_argument("--dtype", choices=["float32", "bfloat16", "float16"], default="bfloat16")
    parser.add_argument("--rounds", type=int, default=1, help="at full width; the median counts")
    parser.add_argument("--threads", type=int, default=os.cpu_count(), help="at full width")
    parser.add_argument("--tiny", action="store_true", help="narrow in both columns, to see that it runs")
    options = parser.parse_args()
    for name in options.models:
        report(name, options)


if __name__ == "__main__":
    main()
