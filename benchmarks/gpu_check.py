"""Checks on a GPU what a CPU cannot: half precision, offloaded weights, speed and memory.

Full-size SD1.5, SDXL and Flux with random weights; no network and no server. Without a GPU it runs small models.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))
from harness import dynamic_vram
from harness.environment import enter
from harness.host import import_host

enter(load_host=False)
if dynamic_vram.FLAG in sys.argv:  # which is why it is checked in a process of its own
    dynamic_vram.hook_allocator()
import_host()

import argparse
import subprocess
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import comfy.model_management as manager
import comfy.quant_ops
import torch
from comfyui_conform.conform_core.backward import attention
from comfyui_conform.nodes.host.families import family_of
from comfyui_conform.nodes.host.gradient import gradient_pass, layers
from comfyui_conform.nodes.host.gradient.memory import Reservation, chunks_attention, idle_memory
from comfyui_conform.nodes.host.gradient.recording import Recorder
from comfyui_conform.nodes.host.sampling.guided_prompt import GuidedPrompt
from torch import Tensor

from benchmarks.cost.passes import seconds
from harness.peak_memory import peak_bytes
from harness.random_models import random_conditioning, random_unet, seeded
from harness.random_transformers import DESIGNS, random_latent, random_prompt, random_transformer
from harness.sampling import first_update, guided, sample

DEVICE = manager.get_torch_device()
GROUPS = [[2, 3], [6, 7]]
# Room for a dynamic model's weights, as a share of their size: little enough that they are evicted and fetched again.
DYNAMIC_ROOM = 0.1
PINNED = 2  # the flag of a page of dynamic VRAM


class Subject:
    """Weights are stored in bf16 throughout, so that only the arithmetic differs between precisions."""

    def __init__(self, name: str, small: bool) -> None:
        if name in DESIGNS:
            self.model, self.steps, self.cfg = random_transformer(name, small, torch.bfloat16), 8, 1.0
            self.noise = random_latent(name, (8, 8) if small else (64, 64))
            self.prompt = random_prompt(name, GROUPS, 250)
            if name == "schnell":  # with a bias, at a length that CUDA's memory-efficient kernel must pad
                self.prompt[0][1] |= {
                    "attention_mask": seeded("bias", (1, 251, 251)),
                    "attention_mask_img_shape": (1, 1),
                }
        else:
            self.model, self.steps, self.cfg = random_unet(name, small, torch.bfloat16), 4 if small else 20, 7.5
            self.prompt = random_conditioning(self.model, "positive", GROUPS)
            side = 16 if small else {"SD15": 64, "SDXL": 128}[name]
            self.noise = seeded("noise", (1, 4, side, side))

    def update(self, dtype: torch.dtype | None = None) -> Tensor:
        model = self.model.clone()
        if dtype:
            model.set_model_compute_dtype(dtype)
        return first_update(model, self.prompt, self.noise).cpu()

    def draw(self, model: Any, steps: int) -> Tensor:
        return sample(model, self.prompt, self.prompt, self.noise, steps=steps, cfg=self.cfg, scheduler="simple")

    def reserved(self) -> float:
        model, entry = self.model.model, {"cross_attn": self.prompt[0][0]}
        ours = Reservation(family_of(model), "fast").least(model, entry, self.noise.shape)
        return max(ours, model.memory_required(self.noise.shape))

    def on_a_full_card(self) -> tuple[int, Tensor]:
        """The peak of a second update, and the change that one makes, with only the reservation idle."""
        found, nudges = [], GuidedPrompt.nudges

        def twice(*args: Any) -> list[Tensor]:
            latents = list(nudges(*args))
            found.append(peak_bytes(lambda: list(nudges(*args)), DEVICE))
            return latents

        with (
            patch.object(gradient_pass, "idle_memory", lambda _: self.reserved()),
            patch.object(GuidedPrompt, "nudges", twice),
        ):
            change = self.update()
        return max(found), change


@contextmanager
def offloaded(streams: int) -> Iterator[None]:
    """As with --novram: every weight is fetched at each use, through shared buffers if there are streams."""
    manager.unload_all_models()
    with patch.multiple(manager, vram_state=manager.VRAMState.NO_VRAM, NUM_STREAMS=streams):
        yield
    manager.unload_all_models()


def under_dynamic_vram(name: str, small: bool) -> tuple[Tensor, float, int]:
    """An update, how far idle memory has moved since before the weights were staged, and the pages left pinned."""
    subject = Subject(name, small)
    stock = subject.model
    model = subject.model = dynamic_vram.with_dynamic_vram(stock)
    before = idle_memory(model)
    subject.draw(model, 1)
    moved = abs(idle_memory(model) - before) / stock.model_size()

    room = DYNAMIC_ROOM * stock.model_size() + 2 * subject.reserved() + manager.minimum_inference_memory()
    ballast = torch.empty(max(0, int(model.get_free_memory(DEVICE) - room)), dtype=torch.uint8, device=DEVICE)
    borrow, failures = layers.borrowed_weight, [torch.OutOfMemoryError()]

    @contextmanager
    def failing_once(layer: Any, like: Tensor) -> Iterator[Tensor]:
        with borrow(layer, like) as weight:
            if failures and hasattr(layer, "_v"):
                raise failures.pop()
            yield weight

    with patch.object(layers, "borrowed_weight", failing_once):
        update = subject.update()
    del ballast
    return update, moved, sum(bool(page & PINNED) for page in model._vbar_get().get_residency())


def in_another_process(name: str, small: bool) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "update.pt")
        subprocess.run([sys.executable, __file__, name, dynamic_vram.FLAG, file, *["--small"] * small], check=True)
        return torch.load(file)


def check(name: str, small: bool) -> bool:
    passed = []

    def note(line: str, holds: bool = True) -> None:
        print(f"  {line}{'' if holds else '  OUT OF BOUNDS'}", flush=True)
        passed.append(holds)

    def compare(label: str, update: Tensor, reference: Tensor, least: float = 0.99) -> None:
        cosine = float(torch.cosine_similarity(update.flatten(), reference.flatten(), dim=0))
        note(f"{label}: cosine {cosine:.4f} (at least {least})", cosine >= least)

    def on_a_full_card(label: str, least: float = 0.99) -> None:
        (peak, update), reserved = subject.on_a_full_card(), subject.reserved()
        note(f"{label}: peak {peak / 1e6:.0f} MB, reserved {reserved / 1e6:.0f} MB", peak <= reserved)
        compare(label, update, resident, least)

    @contextmanager
    def trying(label: str) -> Iterator[None]:
        try:
            yield
        except Exception:
            note(f"{label}: {traceback.format_exc()}", False)

    print(f"{name}{', small' * small}, on {manager.get_torch_device_name(DEVICE)}", flush=True)
    subject = Subject(name, small)
    resident = subject.update()
    with trying("time"):
        for mode in ("fast", "keep_layout", *["paper"] * (name == "SD15")):
            ours, stock = (
                partial(subject.draw, m, subject.steps) for m in (guided(subject.model, mode)[0], subject.model)
            )
            ours()  # a card chooses its kernels on first use
            ratio = seconds(ours) / seconds(stock)
            note(f"{mode} at {subject.steps} steps, CFG {subject.cfg:g}: {ratio:.2f} times stock")
    with trying("no fused kernels"), comfy.quant_ops.ck.use_backend("eager"):
        compare("no fused kernels", subject.update(), resident, 0.9)
    with trying("full card"):
        on_a_full_card("full card")
    note(f"attention is {'chunked' if chunks_attention(DEVICE, torch.bfloat16) else 'fused'} on this device")
    with trying("chunked attention"), patch.object(attention, "has_fused_backward", lambda *_: False):
        on_a_full_card("chunked attention", 0.9)
    with trying("precision"):
        exact = subject.update(torch.float32)
        compare("bf16", resident, exact, 0.9)
        with patch.object(Recorder, "widen", autospec=True, side_effect=Recorder.widen) as widen:
            compare("fp16", subject.update(torch.float16), exact)
        note(f"fp16 {'overflowed, and the pass was widened' if widen.called else 'did not overflow'}")

    if DEVICE.type != "cuda":
        note("low VRAM, async offload, dynamic VRAM: not run, they need CUDA")
        return all(passed)
    for label, streams in (("low VRAM", 0), ("async offload", 2)):
        with trying(label), offloaded(streams):
            on_a_full_card(label)
    subject.model = None
    manager.soft_empty_cache()
    with trying("dynamic VRAM"):
        update, moved, pinned = in_another_process(name, small)
        compare("dynamic VRAM", update, resident)
        note(f"dynamic VRAM: staging moved idle memory by {moved:.0%} of the model", moved < 0.25 or small)
        note(f"dynamic VRAM: {pinned} pages stay pinned after running out of memory", not pinned)
    return all(passed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["SD15", "SDXL", "schnell"], help="also z-image or krea2")
    parser.add_argument("--small", action="store_true", default=DEVICE.type == "cpu", help="narrow models")
    parser.add_argument(dynamic_vram.FLAG, type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.dynamic_vram:
        torch.save(under_dynamic_vram(options.models[0], options.small), options.dynamic_vram)
    elif failed := [name for name in options.models if not check(name, options.small)]:
        sys.exit(f"Out of bounds: {', '.join(failed)}")


if __name__ == "__main__":
    main()
