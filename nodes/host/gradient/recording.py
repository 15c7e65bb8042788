"""Records a pass for autograd with as little in its way as the model allows.

ComfyUI makes its tensors in inference mode, writes to activations in place, and lends out weight buffers that
later layers overwrite. A first pass is watched for these, and later ones only if it needed that. Where nothing
patches the network, that holds for later runs too.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import comfy.model_management
import comfy.quant_ops
import torch
from torch import Tensor, nn
from torch.autograd.graph import saved_tensors_hooks

from ....conform_core.backward.attention import ChunkingAttention
from ....conform_core.backward.recompute import Recomputing
from ....conform_core.backward.saved import Saved
from ....conform_core.backward.tape import Tape
from ..patches import patches_on
from ..swapping import Swap, swapped
from .memory import chunks_attention
from .probe import LastLayerRead
from .weights import Weights

# For each network, the set-ups in which a watched pass needed no help.
NEEDS_NO_WATCH: WeakKeyDictionary[nn.Module, set[Hashable]] = WeakKeyDictionary()


def generator_of(device: torch.device) -> Any:
    """The module that holds the device's random state."""
    return torch if device.type == "cpu" else torch.get_device_module(device)


class Recorder:
    """`listening` gives the context in which the maps are read; recomputed blocks need it again."""

    def __init__(
        self, model: Any, networks: Sequence[nn.Module], listening: Callable[[], AbstractContextManager[Any]]
    ) -> None:
        self.model, self.networks, self.listening = model, networks, listening
        self.device = torch.empty(0, device=model.current_patcher.load_device).device  # with its index
        self.dtype = model.get_dtype_inference()
        self.casts: list[Swap] = []
        self.is_chunked = chunks_attention(self.device, self.dtype)
        # The host's fused kernels have no gradient, but each has a twin in plain PyTorch.
        self.tape = Tape("torch._ops.comfy_kitchen", lambda name: getattr(comfy.quant_ops.ck.backends.eager, name))
        self.is_watching = True
        self.set_up: Hashable = None  # stays None where anything patches the network
        self.weights: Weights | None = None

    def recall(self, entry: dict[str, Any], options: dict[str, Any]) -> None:
        """Before a run's first pass: leaves it unwatched if an earlier run has shown that to be safe."""
        network = self.networks[0]
        if entry.get("control") is None and entry.get("hooks") is None and not patches_on(network, options):
            self.set_up = self.dtype, frozenset(map(type, network.modules())), frozenset(entry["model_conds"])
            self.is_watching = self.set_up not in NEEDS_NO_WATCH.get(network, ())

    def widen(self) -> None:
        """From now on, computes in a type with fp32's range."""
        self.dtype = torch.bfloat16 if comfy.model_management.should_use_bf16(self.device) else torch.float32
        layers = [layer for layer in self.networks[0].modules() if hasattr(layer, "comfy_cast_weights")]
        self.casts = [(self.model, "manual_cast_dtype", self.dtype), *((m, "comfy_cast_weights", True) for m in layers)]
        self.weights, self.set_up, self.is_watching, self.tape.needed = None, None, True, False

    def forget_noise_level(self) -> None:
        if self.weights:
            self.weights.remembered.calls.clear()

    def chunking(self) -> AbstractContextManager[Any]:
        return ChunkingAttention() if self.is_chunked else nullcontext()

    @contextmanager
    def looking(self) -> Iterator[None]:
        """For a pass with no gradient."""
        with torch.inference_mode(), swapped(self.casts), self.listening(), self.chunking():
            yield

    @contextmanager
    def differentiable(self, swaps: Sequence[Swap]) -> Iterator[None]:
        # The flag selects the host's differentiable kernels.
        with swapped([(comfy.model_management, "in_training", True), *self.casts, *swaps]), self.listening():
            yield

    def running(self) -> ExitStack:
        """What a thread must enter for itself, as CUDA's backward thread does to recompute a block."""
        stack = ExitStack()
        stack.enter_context(self.chunking())
        if self.is_watching:
            stack.enter_context(self.tape)
        return stack

    def running_again(self) -> ExitStack:
        stack = self.running()
        stack.enter_context(suppress(LastLayerRead))
        return stack

    @contextmanager
    def recording(self, recomputed: Sequence[nn.Module]) -> Iterator[None]:
        if self.weights is None or not self.weights.are_current():
            with swapped(self.casts):
                self.weights = Weights(self.networks, self.device, self.dtype)
        weights, keep = self.weights, self.tape.save if self.is_watching else Saved
        save: Callable[[Tensor], Saved] = partial(weights.save, keep) if weights.are_lent else keep
        weights.remembered.compared.clear()
        if recomputed:
            self.forget_noise_level()
        self.tape.forget_pass()

        again = Recomputing(keep, save, self.running_again, self.is_watching, generator_of(self.device))
        blocks = [(block, "forward", partial(again.run, block, block.forward)) for block in recomputed]
        with (
            torch.enable_grad(),
            self.differentiable(weights.swaps + (blocks or weights.sharing)),
            nullcontext() if save is Saved else saved_tensors_hooks(save, Saved.get),
            self.running(),
        ):
            yield

    def gradient(self, maps: Tensor, latent: Tensor, at_maps: Tensor, recomputes: bool) -> Tensor:
        assert self.weights
        with self.differentiable(self.weights.swaps) if recomputes else nullcontext():
            (gradient,) = torch.autograd.grad(maps, latent, at_maps)
        self.tape.forget_pass()
        if self.is_watching and self.set_up:
            known = NEEDS_NO_WATCH.setdefault(self.networks[0], set())
            (known.discard if self.tape.needed else known.add)(self.set_up)
        self.is_watching &= self.tape.needed
        return gradient

    def has_overflowed(self, maps: Tensor) -> bool:
        """The host clamps some networks' fp16 activations, which leaves a finite gradient that points astray."""
        return self.dtype == torch.float16 and not torch.stack([maps.sum(), *self.tape.clamped]).isfinite().all()
