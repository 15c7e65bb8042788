"""What each mode costs on a GPU: whole runs of full-size models with random weights, in turn with stock sampling."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2]))
from harness import dynamic_vram
from harness.environment import enter
from harness.host import import_host

enter(load_host=False)
if dynamic_vram.FLAG in sys.argv:
    dynamic_vram.hook_allocator()
import_host()

import argparse
from collections.abc import Callable
from functools import partial
from statistics import median
from unittest.mock import patch

import comfy.model_management
import torch
from comfyui_conform.conform_core import heads

from benchmarks.cost.passes import CFG, GROUPS, MODELS, Stopwatch, Subject, row, seconds
from harness.random_models import random_conditioning, random_unet, seeded
from harness.random_transformers import DESIGNS, random_latent, random_prompt, random_transformer
from harness.sampling import guided


def subject(name: str, tiny: bool) -> Subject:
    """At the size and in the type that people run it."""
    side = 64 if tiny else 512 if name == "SD15" else 1024
    if name in DESIGNS:
        prompt = random_prompt(name, GROUPS, DESIGNS[name].text_tokens)
        return Subject(random_transformer(name, tiny, torch.bfloat16), prompt, random_latent(name, (side // 16,) * 2))
    model = random_unet(name, tiny, torch.float32 if tiny else torch.float16)
    return Subject(model, random_conditioning(model, "positive", GROUPS), seeded("noise", (1, 4, side // 8, side // 8)))


def arms(subject: Subject, steps: int, cfg: float, paper: bool) -> dict[str, Callable[[], None]]:
    def run(subject: Subject, mode: str) -> Callable[[], None]:
        return partial(subject.run, guided(subject.model, mode)[0], steps, cfg)

    # Random weights stop the gradient early, and trained ones may not.
    deepest = patch.object(heads, "DEPTH_SHARE", 1)
    runs: dict[str, Callable[[], None]] = {
        "stock": partial(subject.run, subject.model, steps, cfg),
        "keep_layout": run(subject, "keep_layout"),
        "fast": run(subject, "fast"),
        "fast, every layer": deepest(run(subject, "fast")),
        "fast, places": run(subject.with_places(), "fast"),
        "fast, places, every layer": deepest(run(subject.with_places(), "fast")),
    }
    return runs | {"paper": run(subject, "paper")} if paper else runs


def report(name: str, options: argparse.Namespace) -> None:
    full = subject(name, options.tiny)
    if options.dynamic_vram:
        full = full._replace(model=dynamic_vram.with_dynamic_vram(full.model))
    print(f"\n{name} on {comfy.model_management.get_torch_device_name(full.model.load_device)}\n")
    print(f"| Arm | Steps | CFG | Seconds | Times stock |\n{'|---' * 5}|")
    for kind, run in arms(full, 4, 1, paper=False).items():
        row(f"{kind}, first use", 4, 1, seconds(run), "")
    for steps in options.steps:
        cfg = CFG if steps > 8 else 1
        runs = arms(full, steps, cfg, paper=steps > 8 and name not in DESIGNS)
        rounds = [{kind: seconds(run) for kind, run in runs.items()} for _ in range(options.rounds)]
        for kind in runs:
            ratio = median(times[kind] / times["stock"] for times in rounds)
            row(kind, steps, f"{cfg:g}", median(times[kind] for times in rounds), ratio)
    if options.passes:
        times = Stopwatch(full, 3).seconds
        print(f"\n| Pass | Milliseconds | Steps with CFG |\n{'|---' * 3}|")
        for kind, time in sorted(times.items()):
            row(kind, 1000 * time, time / times[f"step, CFG {CFG:g}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help=", ".join(MODELS))
    parser.add_argument("--steps", type=int, nargs="+", default=[8, 20, 50], help="above 8 they use CFG")
    parser.add_argument("--rounds", type=int, default=3, help="the median counts")
    parser.add_argument("--passes", action="store_true", help="also time each kind of pass")
    parser.add_argument(dynamic_vram.FLAG, action="store_true", help="hold the weights as ComfyUI does by default")
    parser.add_argument("--tiny", action="store_true", help="narrow models, to see that it runs")
    options = parser.parse_args()
    for name in options.models:
        report(name, options)


if __name__ == "__main__":
    main()
