"""Checks on a GPU what a CPU cannot: half precision, offloaded weights, speed and memory.

Full-size SD1.5, SDXL and Flux with random weights; no network and no server. Without a GPU it runs small models.
"""

import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))
from harness.environment import enter
from harness.host import import_host

enter(load_host=False)
sys.path.insert(0, os.environ["COMFYUI_PATH"])
import comfy_aimdo.control

# Dynamic VRAM hooks the allocator before PyTorch is imported, so it is checked in a process of its own.
DYNAMIC = "--dynamic-vram" in sys.argv
if DYNAMIC:
    comfy_aimdo.control.init()
import_host()

import argparse
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import comfy.memory_management
import comfy.model_management as manager
import comfy.model_patcher
import torch
from comfyui_conform.nodes.host.families import family_of
from comfyui_conform.nodes.host.gradient.memory import Needs, needs_of
from comfyui_conform.nodes.host.sampling.guided_prompt import GuidedPrompt
from torch import Tensor

from harness.peak_memory import peak_bytes
from harness.random_models import random_conditioning, random_unet, seeded
from harness.random_transformers import random_latent, random_prompt, random_transformer
from harness.sampling import first_update, guided, sample

DEVICE = manager.get_torch_device()
GROUPS = [[2, 3], [6, 7]]
STEPS = 20
# Room for a dynamic model's weights, as a share of their size: little enough that they are evicted and fetched again.
DYNAMIC_ROOM = 0.1
LEAST_COSINE = {"fp16": 0.99, "bf16": 0.9, "low VRAM": 0.99, "async offload": 0.99, "dynamic VRAM": 0.99}


class Subject:
    """Weights are stored in bf16 throughout, so that only the arithmetic differs between precisions."""

    def __init__(self, name: str, small: bool) -> None:
        if name == "Flux":
            # Flux dev rounds its guidance value to the compute type, which would change the network being compared.
            self.model = random_transformer("schnell", small, torch.bfloat16)
            self.prompt, self.cfg = random_prompt("schnell", GROUPS, 256), 1.0
            self.noise = random_latent("schnell", (8, 8) if small else (64, 64))
        else:
            self.model = random_unet(name, small, torch.bfloat16)
            self.prompt, self.cfg = random_conditioning(self.model, "positive", GROUPS), 7.5
            side = 16 if small else {"SD15": 64, "SDXL": 128}[name]
            self.noise = seeded("noise", (1, 4, side, side))

    def update(self, dtype: torch.dtype | None = None) -> Tensor:
        model = self.model.clone()
        if dtype:
            model.set_model_compute_dtype(dtype)
        return first_update(model, self.prompt, self.noise).cpu()

    def draw(self, model: Any, steps: int = STEPS) -> Tensor:
        return sample(model, self.prompt, self.prompt, self.noise, steps=steps, cfg=self.cfg, scheduler="simple")

    def time_against_stock(self) -> float:
        seconds = []
        for model in (self.model, guided(self.model, "fast")[0]):
            self.draw(model, steps=1)
            start = time.perf_counter()
            self.draw(model).cpu()
            seconds.append(time.perf_counter() - start)
        return seconds[1] / seconds[0]

    def reserved(self) -> float:
        model, entry = self.model.model, {"cross_attn": self.prompt[0][0]}
        ours = needs_of(model, family_of(model), "fast", entry, self.noise.shape).least(1)
        return max(ours, model.memory_required(self.noise.shape))

    def peak_on_a_full_card(self) -> int:
        """Of one gradient pass, with nothing free beyond the reservation."""
        peaks, update, choose = [], GuidedPrompt.update, Needs.saving_within

        def measured(*args: Any) -> Any:
            results = []
            peaks.append(peak_bytes(lambda: results.append(update(*args)), DEVICE))
            return results[0]

        steered = guided(self.model, "fast")[0]
        with (
            patch.object(Needs, "saving_within", lambda needs, _, batch: choose(needs, self.reserved(), batch)),
            patch.object(GuidedPrompt, "update", measured),
        ):
            self.draw(steered, steps=1)
        return max(peaks)


@contextmanager
def offloaded(streams: int) -> Iterator[None]:
    """As with --novram: every weight is fetched at each use, through shared buffers if there are streams."""
    manager.unload_all_models()
    with patch.multiple(manager, vram_state=manager.VRAMState.NO_VRAM, NUM_STREAMS=streams):
        yield
    manager.unload_all_models()


def dynamic_update(name: str, small: bool) -> Tensor:
    assert comfy_aimdo.control.init_devices([(DEVICE.index, 0)]), "dynamic VRAM does not start on this machine"
    subject = Subject(name, small)
    comfy.memory_management.aimdo_enabled = True
    stock = subject.model
    subject.model = comfy.model_patcher.ModelPatcherDynamic(stock.model, stock.load_device, stock.offload_device)
    room = DYNAMIC_ROOM * stock.model_size() + 2 * subject.reserved() + manager.minimum_inference_memory()
    ballast = torch.empty(max(0, int(manager.get_free_memory(DEVICE) - room)), dtype=torch.uint8, device=DEVICE)
    update = subject.update()
    del ballast
    return update


def in_another_process(name: str, small: bool) -> Tensor:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "update.pt")
        subprocess.run([sys.executable, __file__, name, "--dynamic-vram", file, *["--small"] * small], check=True)
        return torch.load(file)


def check(name: str, small: bool) -> bool:
    def compare(label: str, update: Tensor, reference: Tensor) -> bool:
        cosine = float(torch.cosine_similarity(update.flatten(), reference.flatten(), dim=0))
        print(f"  {label}: cosine {cosine:.4f} (at least {LEAST_COSINE[label]})", flush=True)
        return cosine >= LEAST_COSINE[label]

    print(f"{name}{', small' * small}, on {manager.get_torch_device_name(DEVICE)}", flush=True)
    subject = Subject(name, small)
    resident, ratio = subject.update(), subject.time_against_stock()
    print(f"  fast mode at {STEPS} steps: {ratio:.2f} times stock", flush=True)
    peak, reserved = subject.peak_on_a_full_card(), subject.reserved()
    print(f"  gradient pass: peak {peak / 1e6:.0f} MB, reserved {reserved / 1e6:.0f} MB", flush=True)
    exact = subject.update(torch.float32)
    passed = [peak <= reserved, compare("bf16", resident, exact), compare("fp16", subject.update(torch.float16), exact)]

    if DEVICE.type != "cuda":
        print("  low VRAM, async offload, dynamic VRAM: not run, they need CUDA")
        return all(passed)
    for label, streams in (("low VRAM", 0), ("async offload", 2)):
        with offloaded(streams):
            passed.append(compare(label, subject.update(), resident))
    del subject
    manager.soft_empty_cache()
    return all([*passed, compare("dynamic VRAM", in_another_process(name, small), resident)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["SD15", "SDXL", "Flux"], help="SD15, SDXL or Flux")
    parser.add_argument("--small", action="store_true", default=DEVICE.type == "cpu", help="narrow models")
    parser.add_argument("--dynamic-vram", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if DYNAMIC:
        torch.save(dynamic_update(options.models[0], options.small), options.dynamic_vram)
    elif failed := [name for name in options.models if not check(name, options.small)]:
        sys.exit(f"Out of bounds: {', '.join(failed)}")


if __name__ == "__main__":
    main()
