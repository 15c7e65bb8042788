"""Estimates what a gradient pass holds, reserves it with ComfyUI, and picks how to run within what is idle."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import comfy.model_management
import torch
from comfy.ldm.modules.attention import get_attn_precision
from torch import nn

from ....conform_core.backward import attention
from ..families import Family
from ..text.conditioning import is_worth_guiding

# The block whose backward pass is running also holds gradients and temporaries, as a share of what it kept.
WORKING_SHARE = 1.0
# Flux.2 pads its prompt to this when it is processed, and few prompts are longer.
TEXT_TOKENS = 512


class Saving(IntEnum):
    """How much time a pass trades for memory."""

    KEEP_ACTIVATIONS = 0  # of as many blocks as fit
    RECOMPUTE_BLOCKS = 1
    PICTURE_BY_PICTURE = 2


@dataclass(frozen=True)
class Needs:
    """Bytes beside the weights. `inputs` and `kept` are for one picture, block by block."""

    inputs: Sequence[float]
    kept: Sequence[float]
    working: float  # for one picture, while one block runs backward
    can_split: bool
    attention: float = 0  # for the whole batch, where the device has no fused backward pass

    def holding(self, recomputed: int, batch: int = 1) -> float:
        """At the peak, when that many of the first blocks are recomputed."""
        activations = max(sum(self.kept[recomputed:]), self.working / WORKING_SHARE)
        return batch * (sum(self.inputs[:recomputed]) + activations + self.working) + self.attention

    def least(self, batch: int) -> float:
        return self.holding(len(self.kept), 1 if self.can_split else batch)

    def within(self, free: float, batch: int) -> tuple[Saving, int]:
        """The quickest way that fits, and how many blocks it recomputes."""
        blocks = len(self.kept)
        for recomputed in range(blocks):
            if self.holding(recomputed, batch) <= free:
                return Saving.KEEP_ACTIVATIONS, recomputed
        fits = self.holding(blocks, batch) <= max(free, self.least(batch))
        return Saving.RECOMPUTE_BLOCKS if fits else Saving.PICTURE_BY_PICTURE, blocks


def control_networks(entry: dict[str, Any]) -> Iterator[nn.Module]:
    control = entry.get("control")
    while control is not None:
        if getattr(control, "control_model", None) is not None:
            yield control.control_model
        control = control.previous_controlnet


def chunks_attention(device: torch.device, dtype: torch.dtype) -> bool:
    """Where the host asks for fp32 attention, as on macOS, or PyTorch's own would keep its whole matrix."""
    return get_attn_precision(None, dtype) == torch.float32 or not attention.has_fused_backward(device, dtype)


def needs_of(
    model: Any, family: Family, last: nn.Module, entry: dict[str, Any], shape: Sequence[int], dtype: torch.dtype
) -> Needs:
    """For a pass as far as the block `last`, on one conditioning entry, processed or not, and a latent of `shape`."""
    cells = math.prod(shape[2:]) + sum(math.prod(latent.shape[2:]) for latent in entry.get("reference_latents") or ())
    text = entry.get("model_conds", {}).get("c_crossattn")
    tokens = max(TEXT_TOKENS, entry["cross_attn"].shape[1]) if text is None else text.cond.shape[1]
    loads = list(family.loads(model.diffusion_model, cells, tokens))
    loads = loads[: [load.block for load in loads].index(last) + 1]
    # A ControlNet is about as large as the part of the model that runs.
    size = dtype.itemsize * (1 + len(list(control_networks(entry))))
    return Needs(
        [size * load.inputs for load in loads],
        [size * load.kept for load in loads],
        WORKING_SHARE * dtype.itemsize * max(load.kept for load in loads),
        entry.get("control") is None,
        attention.WORKSPACE * chunks_attention(comfy.model_management.get_torch_device(), dtype),
    )


def idle_memory(patcher: Any) -> float:
    """Evicting the model's weights to keep activations would cost more than recomputing them.

    Dynamic VRAM stages weights as they are first used, and counts those that it has staged as free.
    """
    if patcher.is_dynamic():
        return patcher.get_free_memory(patcher.load_device) - patcher.model_size()
    return comfy.model_management.get_free_memory(patcher.load_device)


def is_out_of_memory(error: RuntimeError) -> bool:
    # The host's test also clears a pending CUDA error, but 0.16.3 lacks it. Apple GPUs only say so in words.
    host_says = getattr(comfy.model_management, "is_oom", lambda error: isinstance(error, torch.OutOfMemoryError))
    return host_says(error) or "out of memory" in str(error)


@dataclass(frozen=True)
class Reservation:
    """The `PREPARE_SAMPLING` wrapper. ComfyUI leaves room by the batch size, so it asks for a larger batch.

    It asks for what the thriftiest pass needs, since anything more would push weights off the card for every step.
    """

    family: Family
    mode: str

    def least(self, model: Any, entry: dict[str, Any], shape: Sequence[int]) -> float:
        taps = self.family.paper_taps if self.mode == "paper" else self.family.taps
        last = taps(model.diffusion_model)[-1].block
        return needs_of(model, self.family, last, entry, shape, model.get_dtype_inference()).least(shape[0])

    def __call__(
        self, executor: Callable[..., Any], patcher: Any, shape: Sequence[int], conds: Any, *args: Any, **kwargs: Any
    ) -> Any:
        batch, *picture = shape
        entries = [entry for entry in conds.get("positive") or () if is_worth_guiding(entry)]
        needed = max((self.least(patcher.model, entry, shape) for entry in entries), default=0)
        # Ordinary steps and gradient passes take turns, so the larger of the two is enough.
        pictures = math.ceil(needed / patcher.model.memory_required([1, *picture]))
        return executor(patcher, shape if pictures <= batch else (pictures, *picture), conds, *args, **kwargs)
