"""Guided against stock sampling time on a full-size UNet with random weights.

It times single steps and updates in ComfyUI's sampler, in alternation, and adds them up. --whole times whole runs.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))
from harness.environment import enter

enter("diffusers")

import argparse
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from statistics import median
from typing import Any

import torch
from comfyui_conform.conform_core.report import Report
from comfyui_conform.conform_core.schedule import plan
from comfyui_conform.conform_core.settings import Mode, Settings
from comfyui_conform.nodes.host.families import family_of
from comfyui_conform.nodes.host.sampling.wrapper import with_guidance

from benchmarks.attend_and_excite import Rival
from harness.peak_memory import peak_bytes
from harness.random_models import random_conditioning, random_unet, seeded
from harness.sampling import guided, sample

SIDES = {"SD15": 512, "SDXL": 1024}
MODES: tuple[Mode, ...] = ("paper", "fast")
RUNS = {50: 7.5, 20: 7.5, 4: 1.0}  # steps: CFG


class FirstUpdateMade(Exception):
    pass


def seconds(run: Callable[[], Any]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


class Bench:
    def __init__(self, name: str, side: int, dtype: torch.dtype) -> None:
        self.model, self.side = random_unet(name, narrow=False, dtype=dtype), side
        self.positive = random_conditioning(self.model, "positive", [[2, 3], [6, 7]])
        self.negative = random_conditioning(self.model, "negative")

    def run(self, model: Any, steps: int, cfg: float, batch: int = 1) -> None:
        noise = seeded("noise", (batch, 4, self.side // 8, self.side // 8))
        sample(model, self.positive, self.negative, noise, steps=steps, cfg=cfg, scheduler="simple").cpu()

    def one_update(self, batch: int = 1) -> None:
        """A run as far as its first update, so each timed update also carries a run's set-up."""

        def stop(report: Report) -> None:
            report.traces[0].skipped[0].cpu()  # waits for a GPU
            raise FirstUpdateMade

        with suppress(FirstUpdateMade):
            self.run(with_guidance(self.model, "paper", 1.0, stop), 1, 1.0, batch)

    def updates(self, mode: Mode, steps: int, cfg: float) -> int:
        progress = [0, *(step / steps + 0.018 for step in range(1, steps)), 1]  # the paper's timesteps
        calibration = family_of(self.model.model).calibration
        return sum(step.updates for step in plan(progress, Settings(mode), calibration, 1 + (cfg != 1)))


def added_up(bench: Bench, rounds: int, batch: int, rival: Rival | None) -> None:
    passes = {f"step, CFG {cfg:g}": partial(bench.run, bench.model, 1, cfg) for cfg in (7.5, 1.0)}
    passes["update"] = partial(bench.one_update, 1)  # on a UNet, both modes run the same pass
    if batch > 1:
        passes[f"step, CFG 7.5, batch {batch}"] = partial(bench.run, bench.model, 1, 7.5, batch)
        passes[f"update, batch {batch}"] = partial(bench.one_update, batch)
    for name in ("step, CFG 1", "update"):  # this also warms up
        print(f"{name}: peak {peak_bytes(passes[name], bench.model.load_device) / 1e9:.2f} GB", flush=True)

    times, rivals = defaultdict(list), []
    for _ in range(rounds):
        for name, run in passes.items():
            times[name].append(seconds(run))
        rivals += [rival.time_one_step()] if rival else []
    for name, each in times.items():
        print(f"{name}: {median(each):.2f} s ({min(each):.2f} to {max(each):.2f})")

    def total(mode: Mode, steps: int, cfg: float) -> tuple[float, float]:
        stock = steps * median(times[f"step, CFG {cfg:g}"])
        return stock, stock + bench.updates(mode, steps, cfg) * median(times["update"])

    for mode in MODES:
        for steps, cfg in RUNS.items():
            stock, ours = total(mode, steps, cfg)
            print(f"{mode}, {steps} steps, CFG {cfg:g}: {bench.updates(mode, steps, cfg)} updates, {ours / stock:.2f}x")
    if rivals:
        (stock, ours), theirs = total("paper", 50, 7.5), median(each.whole_run() for each in rivals)
        print(f"Attend-and-Excite, 50 steps, 85 updates: {theirs / stock:.2f}x stock, {theirs / ours:.2f}x paper mode")
        print(
            "Its passes:",
            *(", ".join(f"{k} {v:.1f} s" for k, v in each._asdict().items()) for each in rivals),
            sep="\n",
        )


def whole(bench: Bench, mode: Mode, steps: int) -> None:
    model, reports = guided(bench.model, mode)
    bench.one_update()
    stock, ours = (seconds(partial(bench.run, each, steps, RUNS[steps])) for each in (bench.model, model))
    print(
        f"{mode}, {steps} steps: {reports[0].updates} updates, {ours:.1f} s against {stock:.1f} s, {ours / stock:.2f}x"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=SIDES, default="SD15")
    parser.add_argument("--side", type=int, help="of the picture, in pixels (default: the model's own)")
    parser.add_argument("--dtype", choices=["float32", "bfloat16", "float16"], default="float32")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--batch", type=int, default=4, help="also time this batch size; 1 leaves it out")
    parser.add_argument("--no-rival", action="store_true", help="leave out Attend-and-Excite, which runs on SD15")
    parser.add_argument("--whole", nargs="+", type=int, choices=RUNS, metavar="STEPS", default=[])
    parser.add_argument("--mode", choices=MODES, default="fast", help="for --whole")
    options = parser.parse_args()
    dtype = getattr(torch, options.dtype)
    bench = Bench(options.model, options.side or SIDES[options.model], dtype)
    device = bench.model.load_device
    print(f"{options.model}, random weights, {bench.side} px, {dtype}, {device}, {torch.get_num_threads()} threads")
    for steps in options.whole:
        whole(bench, options.mode, steps)
    if not options.whole:
        wanted = options.model == "SD15" and bench.side == 512 and not options.no_rival
        added_up(bench, options.rounds, options.batch, Rival(device, dtype) if wanted else None)


if __name__ == "__main__":
    main()
