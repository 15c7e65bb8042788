"""What guidance does for the demo model's pictures, through ComfyUI's sampler, paired by prompt and seed."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))
from harness.environment import enter

enter()

import argparse
import json
from dataclasses import dataclass, field, replace
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from comfyui_conform.conform_core.guide import Update
from comfyui_conform.conform_core.schedule import Step
from comfyui_conform.demo.judge import judge
from comfyui_conform.demo.scenes import CANVAS, caption, prompt_pairs
from comfyui_conform.nodes.host.demo_model import WEIGHTS, load_demo
from comfyui_conform.nodes.host.sampling.guided_prompt import GuidedPrompt
from comfyui_conform.nodes.token_groups import ConformTokenGroups
from torch import Tensor

from benchmarks.paired import compare
from harness.random_models import seeded
from harness.sampling import guided, sample

BATCH = 50


@dataclass(frozen=True)
class Arm:
    mode: str = "paper"
    strength: float = 1.0
    cfg: float = 3.0
    knobs: dict[str, Any] = field(default_factory=dict)
    random_directions: bool = False


PLAIN = Arm(strength=0)
ARMS = {
    "plain": PLAIN,
    "paper": Arm(),
    "fast": Arm("fast"),
    "cfg-5": replace(PLAIN, cfg=5),
    "random": Arm("fast", random_directions=True),
}


def random_update(_prompt: GuidedPrompt, latent: Tensor, _sigma: Tensor, step: Step, _options: Any) -> Update:
    """The control: fast mode's schedule and step size, with no gradient behind them."""
    nothing = latent.new_zeros(len(latent))
    return Update(latent + step.size * torch.randn_like(latent), nothing, nothing, nothing.bool())


class Study:
    @torch.inference_mode()
    def __init__(
        self,
        weights: Path,
        split: str,
        prompts: int,
        seeds: int,
        load: Any = load_demo,
        scheduler: str = "ddim_uniform",
    ) -> None:
        self.model, clip = load(weights)[:2]
        self.scheduler = scheduler
        self.split, self.pairs, self.seeds = split, prompt_pairs(split)[:prompts], seeds
        self.negative = clip.encode_from_tokens_scheduled(clip.tokenize(""))
        entries = [ConformTokenGroups.execute(clip, caption(pair), "")[0][0] for pair in self.pairs]
        # Every caption has its words at the same positions, so that different prompts can share a batch.
        self.texts, self.extras = torch.cat([text for text, _ in entries]), entries[0][1]
        assert len({tuple(g.positions for g in extras["conform_groups"].groups) for _, extras in entries}) == 1

    def verdicts(self, arm: Arm, steps: int, sampler: str) -> list[list[list[bool]]]:
        """(prompt, seed, verdict)."""
        model, _ = guided(self.model, arm.mode, arm.strength, **arm.knobs)
        jobs = [(prompt, seed) for prompt in range(len(self.pairs)) for seed in range(self.seeds)]
        verdicts: list[list[list[bool]]] = [[] for _ in self.pairs]
        with patch.object(GuidedPrompt, "update", random_update if arm.random_directions else GuidedPrompt.update):
            for start in range(0, len(jobs), BATCH):
                batch = jobs[start : start + BATCH]
                noise = torch.stack([seeded(f"{self.split} {job}", (3, CANVAS, CANVAS)) for job in batch])
                positive = [[self.texts[[prompt for prompt, _ in batch]], self.extras]]
                options: dict[str, Any] = {"steps": steps, "cfg": arm.cfg, "sampler": sampler, "seed": start}
                pictures = sample(model, positive, self.negative, noise, scheduler=self.scheduler, **options)
                for (prompt, _), picture in zip(batch, pictures.movedim(1, -1).cpu().numpy(), strict=True):
                    verdicts[prompt].append(list(judge((picture + 1) / 2, self.pairs[prompt])))
        return verdicts


def table(results: dict[str, Any]) -> str:
    rows = ["| Arm | Success % | Gain (95% interval) | Fixed | Spoiled | Exact % | Malformed % |", "|---" * 7 + "|"]
    plain = np.array(results["plain"])[..., 0]
    for name, verdicts in results.items():
        success, exact, malformed = 100 * np.mean(verdicts, axis=(0, 1))
        paired = compare(plain, np.array(verdicts)[..., 0])
        change = " | | " if name == "plain" else f"{paired.points()} | {paired.fixed} | {paired.spoiled}"
        rows.append(f"| {name} | {success:.1f} | {change} | {exact:.1f} | {malformed:.1f} |")
    if "fast" in results and "paper" in results:
        rows.append("")
        for index, measure in ((0, "success"), (2, "malformed")):
            paired = compare(np.array(results["paper"])[..., index], np.array(results["fast"])[..., index])
            rows.append(f"fast minus paper, {measure}: {paired.points()}")
    return "\n".join(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--sampler", default="euler")
    parser.add_argument("--weights", type=Path, default=WEIGHTS, help="a variant from demo/train.py")
    parser.add_argument("--split", choices=["tune", "report"], default="report")
    parser.add_argument("--prompts", type=int, default=100)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--save", type=Path, metavar="FILE", help="write every verdict here as JSON")
    options = parser.parse_args()
    study = Study(options.weights, options.split, options.prompts, options.seeds)
    results = {}
    for name in dict.fromkeys(["plain", *options.arms]):
        print(f"Drawing {name}.", file=sys.stderr, flush=True)
        results[name] = study.verdicts(ARMS[name], options.steps, options.sampler)
        if options.save:
            options.save.write_text(json.dumps(results))
    print(table(results))


if __name__ == "__main__":
    main()
