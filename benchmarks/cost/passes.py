"""Times and counts each kind of pass from inside a real run of ComfyUI's sampler."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from statistics import median
from typing import Any, NamedTuple
from unittest.mock import patch

import comfy.model_management
import comfy.samplers
import torch
from comfy.patcher_extension import WrappersMP
from comfyui_conform.conform_core.backward.saved import alias
from comfyui_conform.conform_core.scene import Scene
from comfyui_conform.nodes.host.gradient.gradient_pass import input_scale
from comfyui_conform.nodes.host.gradient.memory import Saving
from comfyui_conform.nodes.host.gradient.plain_running import pass_options
from comfyui_conform.nodes.host.gradient.probe import LastLayerRead
from comfyui_conform.nodes.host.sampling.boosting import Booster
from comfyui_conform.nodes.host.sampling.guided_prompt import GuidedPrompt
from comfyui_conform.nodes.host.swapping import swapped
from comfyui_conform.nodes.host.text.conditioning import SCENE_KEY
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from harness.sampling import guided, sample

MODELS = ("SD15", "SDXL", "z-image", "krea2")
GROUPS = [[2, 3], [6, 7]]
CFG = 7.5
Pass = Callable[[], Any]


class Subject(NamedTuple):
    model: Any
    prompt: Any
    noise: Tensor
    is_shortened: bool = False

    def run(self, model: Any, steps: int, cfg: float) -> None:
        negative = [[-self.prompt[0][0], {"pooled_output": self.prompt[0][1].get("pooled_output")}]]
        sample(model, self.prompt, negative, self.noise, steps=steps, cfg=cfg, scheduler="simple")

    def with_places(self) -> "Subject":
        [[text, extras]] = self.prompt
        first, second = extras[SCENE_KEY].subjects
        scene = Scene((replace(first, place=("left",)), replace(second, place=("right",))))
        return self._replace(prompt=[[text, extras | {SCENE_KEY: scene}]])


class Kernels(TorchDispatchMode):
    """Counts the operations that a card would launch, and those for which the host would wait."""

    def __init__(self) -> None:
        super().__init__()
        self.launched = self.awaited = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__
        self.launched += not (func.is_view or "empty" in name or name in ("set_", "_unsafe_view"))
        self.awaited += name in ("_local_scalar_dense", "item", "is_nonzero", "equal", "nonzero")
        return func(*args, **(kwargs or {}))


def seconds(run: Pass) -> float:
    wait = torch.accelerator.synchronize if torch.accelerator.is_available() else lambda: None
    wait()
    start = time.perf_counter()
    run()
    wait()
    return time.perf_counter() - start


def row(*cells: Any) -> None:
    print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def steerer_in(options: dict[str, Any]) -> Any:
    return options["transformer_options"].get("wrappers", {}).get(WrappersMP.APPLY_MODEL, {}).get("conform", [None])[0]


def all_taps(prompt: GuidedPrompt) -> list[Any]:
    return list(prompt.gradient_pass.family.taps(prompt.gradient_pass.model.diffusion_model))


class Observed:
    """A guided run, whose steps and updates pass through `step` and `nudges`."""

    def run(self, subject: Subject, mode: str, steps: int, cfg: float) -> None:
        model, nudges = guided(subject.model, mode)[0], GuidedPrompt.nudges
        model.add_wrapper(WrappersMP.PREDICT_NOISE, self.step)
        with patch.object(GuidedPrompt, "nudges", lambda *args: self.nudges(nudges, *args)):
            subject.run(model, steps, cfg)

    step: Callable[..., Tensor]
    nudges: Callable[..., Any]


class Tally(Observed):
    """What a whole run is made of."""

    def __init__(self) -> None:
        self.kinds: Counter[str] = Counter()
        self.depth = 1.0  # the share of the blocks that an update passes

    def run(self, subject: Subject, mode: str, steps: int, cfg: float) -> None:
        def counted(*args: Any) -> Tensor:
            self.kinds["boost"] += 1
            return effect(*args)

        effect = Booster.effect
        with patch.object(Booster, "effect", counted):
            super().run(subject, mode, steps, cfg)

    def step(self, executor: Any, x: Tensor, sigma: Tensor, options: dict[str, Any], seed: Any) -> Tensor:
        if steerer := steerer_in(options):
            self.kinds.update(read=steerer.reads, steered=bool(steerer.biases))
        return executor(x, sigma, options, seed)

    def nudges(self, nudges: Any, prompt: GuidedPrompt, *args: Any) -> Iterator[Tensor]:
        for latent in nudges(prompt, *args):
            if not self.kinds["update"]:
                blocks = [tap.block for tap in all_taps(prompt)]
                self.depth = (blocks.index(prompt.probe.taps[-1].block) + 1) / len(blocks)
            self.kinds["update"] += 1
            yield latent


class Stopwatch(Observed):
    """Times each kind of pass where a run first makes it, and skips the rest of the run."""

    def __init__(self, subject: Subject, rounds: int) -> None:
        self.subject, self.rounds, self.has_read = subject, rounds, False
        self.seconds: dict[str, float] = {}
        self.kernels: dict[str, Kernels] = {}
        for self.mode in ("paper", "fast"):
            self.start = time.perf_counter()
            self.run(subject, self.mode, 8, CFG)

    def time(self, passes: dict[str, Pass]) -> None:
        rounds = [{name: seconds(run) for name, run in passes.items()} for _ in range(self.rounds)]
        self.seconds |= {name: median(times[name] for times in rounds) for name in passes}

    def step(self, executor: Any, x: Tensor, sigma: Tensor, options: dict[str, Any], seed: Any) -> Tensor:
        def step(cfg: float, reads: bool, steers: bool) -> Tensor:
            with (
                patch.multiple(steerer, reads=reads, biases=steerer.biases if steers else {}, heard={}),
                swapped([(executor.class_obj, "cfg", cfg)]),
            ):
                return executor(x, sigma, options, seed)

        self.seconds.setdefault(f"{self.mode} set-up", time.perf_counter() - self.start)
        if (steerer := steerer_in(options)) and not self.has_read:
            self.has_read = True  # this also warms the step up
            return executor(x, sigma, options, seed)
        if steerer and steerer.biases and "step, CFG 1" not in self.seconds:
            kinds = {"step": (False, False), "read": (True, False), "steered": (False, True)}
            self.time({f"{k}, CFG {cfg:g}": partial(step, cfg, *how) for cfg in (1, CFG) for k, how in kinds.items()})
        return torch.zeros_like(x)

    def nudges(self, nudges: Any, prompt: GuidedPrompt, latent: Tensor, sigma: Tensor, step: Any, options: Any) -> Any:
        def ours(saving: Saving = Saving.KEEP_ACTIVATIONS) -> None:
            prompt.gradient_pass.saving = saving
            # Most of paper mode's updates share their noise level, and fast mode's do not.
            level = sigma if self.mode == "paper" else sigma.clone()
            assert list(nudges(prompt, latent, level, replace(step, updates=1), options))

        self.seconds.setdefault(f"{self.mode} set-up", time.perf_counter() - self.start)
        if f"{self.mode} update" in self.seconds:
            return ()
        if self.subject.is_shortened:
            prompt.probe.taps, prompt.probe.depth = all_taps(prompt), None
        self.seconds[f"{self.mode} first update"] = seconds(ours)
        passes = {"update": ours, "plain autograd": plain_autograd(prompt, latent, sigma, options)}
        if self.mode == "fast":
            passes |= {"recomputing": partial(ours, Saving(1)), "picture by picture": partial(ours, Saving(2))}
        elif self.rounds == 1:
            del passes["plain autograd"]
        self.time({f"{self.mode} {name}": run for name, run in passes.items()})
        for name, run in passes.items() if self.rounds > 3 else ():
            with Kernels() as self.kernels[f"{self.mode} {name}"]:
                run()
        return ()


def plain_autograd(prompt: GuidedPrompt, latent: Tensor, sigma: Tensor, model_options: dict[str, Any]) -> Pass:
    """The same maps from a model with ordinary weights and no safeguards, and the gradient of their square."""
    model, probe = prompt.gradient_pass.model, prompt.probe
    layers = [layer for layer in model.diffusion_model.modules() if layer._parameters]
    with torch.inference_mode(False):
        swaps = [(m, "_parameters", {k: alias(p) for k, p in m._parameters.items()}) for m in layers]

    def run() -> None:
        with (
            torch.inference_mode(False),
            swapped([(comfy.model_management, "in_training", True), *swaps]),
            probe.listening(),
        ):
            leaf = latent.clone().requires_grad_()
            with suppress(LastLayerRead):
                x, options = leaf / input_scale(model, sigma), pass_options(model_options, probe)
                comfy.samplers.calc_cond_batch(model, [[prompt.entry]], x, sigma, options)
            torch.autograd.grad(probe.mean(len(leaf)).square().sum(), leaf)

    return run
