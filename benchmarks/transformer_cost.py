"""Time and memory of fast mode on the transformers at 1024 px in bf16, added up per block. About 10 minutes.

A whole model would not fit a small machine, so each is built at full width with one or two blocks of each kind.
"""

import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))
from harness.environment import enter

os.environ["CUDA_VISIBLE_DEVICES"] = ""  # process time says nothing of a GPU
enter()

import argparse
import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Hashable
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from comfy.patcher_extension import WrappersMP
from comfyui_conform.conform_core.schedule import fast_update_count
from comfyui_conform.conform_core.settings import Settings
from comfyui_conform.nodes.host.families import family_of
from comfyui_conform.nodes.host.gradient.memory import needs_of
from comfyui_conform.nodes.host.sampling.wrapper import Guidance
from torch import Tensor, nn

from harness.peak_memory import peak_bytes
from harness.random_transformers import DESIGNS, random_latent, random_prompt, random_transformer, transformer_config
from harness.sampling import sample

STEPS = 20
# The blocks to build, and how many of them the gradient passes. The last of those stands for the last block read.
SHORTENED: dict[str, tuple[dict[str, Any], int]] = {
    "sd3.5-medium": ({"num_blocks": 4, "x_block_self_attn_layers": [0, 1]}, 2),
    "sd3.5-large": ({"num_blocks": 3}, 2),
    "flux": ({"depth": 2, "depth_single_blocks": 1}, 2),
    "klein": ({"depth": 1, "depth_single_blocks": 2}, 3),
    "flux2": ({"depth": 1, "depth_single_blocks": 2}, 3),
    "chroma": ({"depth": 2, "depth_single_blocks": 1}, 2),
    "radiance": ({"depth": 2, "depth_single_blocks": 1}, 2),
    "qwen-image": ({"num_layers": 2}, 2),
    "z-image": ({"n_layers": 2, "n_refiner_layers": 0}, 2),
    "lumina2": ({"n_layers": 2, "n_refiner_layers": 0}, 2),
    "anima": ({"num_blocks": 2}, 2),
    "pixart": ({"depth": 2}, 2),
}
CPU = torch.device("cpu")


class FirstUpdateMade(Exception):
    pass


def stop(_report: Any) -> None:
    raise FirstUpdateMade


def kind_of(block: nn.Module) -> Hashable:
    return tuple(parameter.shape for parameter in block.parameters())


class Timeline:
    """Gives each block the time from its start to the next one's. A backward pass starts it again, to recompute it."""

    def __init__(self, network: nn.Module, blocks: list[nn.Module], run: Callable[[], Any], forward_only: bool) -> None:
        self.marks: list[tuple[nn.Module | None, float]] = []
        self.input_bytes: dict[Hashable, int] = {}
        with ExitStack() as hooks:
            hooks.enter_context(network.register_forward_pre_hook(lambda *_: self.mark(None)))
            for block in blocks:
                hooks.enter_context(block.register_forward_pre_hook(self.on_block, with_kwargs=True))
                if forward_only:
                    hooks.enter_context(block.register_forward_hook(lambda *_: self.mark(None)))
            self.peak = peak_bytes(partial(self.timed, run), CPU)
        self.seconds: dict[nn.Module | None, float] = defaultdict(float)
        for (owner, start), (_, end) in itertools.pairwise(self.marks):
            self.seconds[owner] += end - start

    def timed(self, run: Callable[[], Any]) -> None:
        with suppress(FirstUpdateMade):
            run()
        self.mark(None)

    def mark(self, owner: nn.Module | None) -> None:
        self.marks.append((owner, time.process_time()))

    def on_block(self, block: nn.Module, args: Any, kwargs: dict[str, Any]) -> None:
        tensors = [value for value in (*args, *kwargs.values()) if isinstance(value, Tensor)]
        self.input_bytes[kind_of(block)] = sum(tensor.nbytes for tensor in tensors)
        self.mark(block)

    def total(self, measured: list[nn.Module], wanted: list[nn.Module]) -> float:
        """The time outside the blocks, and that of `wanted` at the mean of the `measured` ones of their kind."""
        times = [[self.seconds[b] for b in measured if kind_of(b) == kind_of(block)] for block in wanted]
        return self.seconds[None] + sum(sum(each) / len(each) for each in times)


def measure(name: str, side: int) -> str:
    config = transformer_config(name, tiny=False)
    config.set_inference_dtype(torch.bfloat16, None)
    whole = config.get_model({}, device=torch.device("meta"))
    family = family_of(whole)
    all_blocks = list(family.blocks(whole.diffusion_model))
    passed = all_blocks[: all_blocks.index(family.taps_for(whole.diffusion_model, "fast")[-1].block) + 1]

    changes, count = SHORTENED[name]
    stock = random_transformer(name, tiny=False, dtype=torch.bfloat16, **changes)
    network = stock.model.diffusion_model
    blocks = list(family.blocks(network))
    # Every block is read, though the whole model's first few are only passed, so the cost errs on the high side.
    first: Any = family.taps(network)[0]
    taps = [replace(first, block=block, layer=getattr(block, "cross_attn", block)) for block in blocks[:count]]
    recomputing = replace(family, taps=lambda _: taps, fast_layers=count, fast_allowance=0)
    guided = stock.clone()
    guided.add_wrapper(WrappersMP.SAMPLER_SAMPLE, Guidance(recomputing, Settings("fast"), stop))

    prompt = random_prompt(name, [[2, 3], [6, 7]], DESIGNS[name].text_tokens)
    noise = random_latent(name, (side // 16, side // 16))

    one_step = partial(sample, positive=prompt, negative=prompt, noise=noise, steps=1, cfg=1, scheduler="simple")
    plain = Timeline(network, blocks, partial(one_step, stock), forward_only=True)
    ours = Timeline(network, blocks, partial(one_step, guided), forward_only=False)
    forward = plain.total(blocks, all_blocks)
    cost = (ours.total(blocks[: count - 1], passed[:-1]) + ours.seconds[blocks[count - 1]]) / forward
    inputs = [sum(ours.input_bytes[kind_of(block)] for block in some) for some in (passed, blocks[:count])]
    peak = ours.peak + inputs[0] - inputs[1]
    estimate = needs_of(whole, family, "fast", {"cross_attn": prompt[0][0]}, noise.shape).recomputing

    updates = [fast_update_count(STEPS, passes, family.calibration.fast_cost) for passes in (1, 2)]
    ratio = max(1 + count * cost / (STEPS * passes) for passes, count in enumerate(updates, 1))
    gigabytes = " | ".join(f"{size / 1e9:.2f}" for size in (plain.peak, peak, peak - plain.peak, estimate))
    return (
        f"| {name} | {len(passed)} of {len(all_blocks)} | {forward:.0f} | {cost:.2f} | {updates[0]} / {updates[1]} "
        f"| {ratio:.2f} | {gigabytes} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(SHORTENED), help=", ".join(SHORTENED))
    parser.add_argument("--side", type=int, default=1024, help="of the picture, in pixels")
    options = parser.parse_args()
    torch.set_num_threads(1)
    print(
        "| Model | Blocks run | Forward, s | Gradient, in forwards | Updates without / with CFG "
        f"| Time at {STEPS} steps | Stock peak, GB | Guided peak, GB | Extra, GB | Reserved, GB |\n{'|---' * 10}|"
    )
    for name in options.models:
        print(measure(name, options.side), flush=True)


if __name__ == "__main__":
    main()
