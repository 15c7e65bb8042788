"""The function that the core is handed: a unit-variance latent in, one prompt's attention maps out."""

import copy
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import comfy.model_management
import comfy.samplers
import comfy.utils
import torch
from torch import Tensor, nn

from ....conform_core.backward.tape import NoGradient
from ..families import Family
from .memory import Saving, control_networks, idle_memory, is_out_of_memory, needs_of
from .plain_running import checkpoint_kernels, pass_options, running_plainly
from .probe import LastLayerRead, Probe
from .recording import Recorder

# What the gradient is multiplied by after it has overflowed fp16. If that is not enough, the type is widened.
LOWER_SCALE = 2.0**-6


class Overflow(RuntimeError):
    """A pass has left fp16's range."""


def input_scale(model: Any, sigma: Tensor) -> Tensor:
    """What the model multiplies the sampler's latent by to bring it to unit variance."""
    return model.model_sampling.calculate_input(sigma[:1], sigma.new_ones(()))


def one_picture(entry: dict[str, Any], index: int, batch: int) -> dict[str, Any]:
    """A conditioning entry cut down to one picture of the batch."""

    def cut(value: Any) -> Any:
        if isinstance(value, list):
            return [cut(item) for item in value]
        if isinstance(value, Tensor) and value.ndim:
            return comfy.utils.repeat_to_batch_size(value, batch)[index : index + 1]
        return value

    conds = {name: copy.copy(cond) for name, cond in entry["model_conds"].items()}
    for cond in conds.values():
        cond.cond = cut(cond.cond)
    return entry | {"model_conds": conds}


class Graph(NamedTuple):
    latent: Tensor
    maps: Tensor
    recomputes: bool


@dataclass
class Point:
    """Where a gradient is taken. It has a graph from the forward half until the backward half starts."""

    latent: Tensor
    sigma: Tensor
    options: dict[str, Any]
    graph: Graph | None = None


class GradientPass:
    """Runs the model on one processed conditioning entry, as far as the last layer read.

    `probe.taps` may change between passes, but not between a pass and its backward half.
    """

    def __init__(self, model: Any, family: Family, entry: dict[str, Any], probe: Probe) -> None:
        self.model, self.family, self.entry, self.probe = model, family, entry, probe
        networks = [model.diffusion_model, *control_networks(entry)]
        self.recorder = Recorder(
            model, networks, partial(running_plainly, networks[0], probe, checkpoint_kernels(networks))
        )
        self.own_blocks = list(family.blocks(networks[0]))
        self.control_blocks = [block for network in networks[1:] for block in family.blocks(network)]
        self.control_is_ready = entry.get("control") is None
        self.saving = Saving.KEEP_ACTIVATIONS  # the least; running out of memory raises it
        self.plans: dict[tuple[nn.Module, torch.dtype], tuple[Saving, int]] = {}
        self.scale = 1.0
        self.sigma: Tensor | None = None

    def maps(self, latent: Tensor, sigma: Tensor, model_options: dict[str, Any]) -> Tensor:
        """(batch, token, height, width), differentiable when `latent` is."""
        point = Point(latent.detach(), sigma, pass_options(model_options, self.probe))
        if sigma is not self.sigma:
            self.sigma = sigma
            self.recorder.forget_noise_level()
        if not latent.requires_grad:
            return self.look(point)
        if not self.plans:
            self.recorder.recall(self.entry, model_options)
        if not self.control_is_ready:
            # A ControlNet's first call may run a VAE and move models, which must not be recorded.
            self.look(point)
            self.control_is_ready = True
        return Differentiable.apply(latent, self, point)

    def plan(self, latent: Tensor) -> tuple[Saving, list[nn.Module]]:
        """How to run within the memory that is idle, and which blocks to recompute."""
        last, dtype = self.probe.taps[-1].block, self.recorder.dtype
        if (last, dtype) not in self.plans:
            needs = needs_of(self.model, self.family, last, self.entry, latent.shape, dtype)
            self.plans[last, dtype] = needs.within(idle_memory(self.model.current_patcher), len(latent))
        saving, count = self.plans[last, dtype]
        saving = max(saving, self.saving)
        blocks = self.own_blocks if saving else self.own_blocks[:count]
        return saving, blocks and self.control_blocks + blocks

    def economise(self, batch: int) -> bool:
        """Moves to the next thriftier way of running, if there is one."""
        saving = max(self.saving, self.plans[self.probe.taps[-1].block, self.recorder.dtype][0])
        # A ControlNet holds the whole batch's hints, and cannot be cut down to one picture.
        can_split = batch > 1 and self.entry.get("control") is None
        if saving >= (Saving.PICTURE_BY_PICTURE if can_split else Saving.RECOMPUTE_BLOCKS):
            return False
        self.saving = Saving(saving + 1)
        return True

    def persist(self, attempt: Callable[[], Tensor], batch: int) -> Tensor:
        """Tries again for as long as a failure has a remedy. Each remedy holds for the rest of the run."""
        while True:
            try:
                return attempt()
            except Overflow:
                continue
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    if self.recorder.is_watching:
                        raise
                    self.recorder.is_watching = True  # a patch or a depth that the watched pass did not meet
                    continue
            comfy.model_management.soft_empty_cache()  # after the handler, which holds the failed pass's tensors
            if not self.economise(batch):
                raise torch.OutOfMemoryError(
                    "CONFORM ran out of memory, even when recomputing every block. Use keep_layout mode, "
                    "lower the picture size or the batch size, or start ComfyUI with --reserve-vram 2."
                )

    def forward(self, point: Point) -> Tensor:
        saving, blocks = self.plan(point.latent)
        if saving is Saving.PICTURE_BY_PICTURE:
            return self.look(point).clone()
        point.graph = self.record(point, self.entry, blocks)
        return point.graph.maps.detach()

    def backward(self, point: Point, at_maps: Tensor) -> Tensor:
        graph, point.graph = point.graph, None
        saving, blocks = self.plan(point.latent)
        if saving is not Saving.PICTURE_BY_PICTURE:
            return self.pull(graph or self.record(point, self.entry, blocks), at_maps)
        gradients, batch = [], len(point.latent)
        try:
            for i in range(batch):
                one = self.probe.pictures = slice(i, i + 1)
                picture = Point(point.latent[one], point.sigma[one], point.options)
                gradients.append(
                    self.pull(self.record(picture, one_picture(self.entry, i, batch), blocks), at_maps[one])
                )
        finally:
            self.probe.pictures = slice(None)
        return torch.cat(gradients)

    def look(self, point: Point) -> Tensor:
        self.apply_hooks(self.entry)
        with self.recorder.looking():
            return self.run(point.latent, point, self.entry)

    def record(self, point: Point, entry: dict[str, Any], recomputed: list[nn.Module]) -> Graph:
        self.apply_hooks(entry)
        latent = point.latent.detach().requires_grad_()
        with self.recorder.recording(recomputed):
            maps = self.run(latent, point, entry)
        if not maps.requires_grad:
            raise NoGradient("CONFORM: a model patch runs the model without gradients. Bypass that node.")
        if self.recorder.has_overflowed(maps):
            self.recorder.widen()
            raise Overflow
        return Graph(latent, maps, bool(recomputed))

    def pull(self, graph: Graph, at_maps: Tensor) -> Tensor:
        """The gradient at the latent, from the one at the maps."""
        if self.recorder.dtype != torch.float16:
            return self.recorder.gradient(graph.maps, graph.latent, at_maps, graph.recomputes)
        gradient = self.recorder.gradient(graph.maps, graph.latent, at_maps * self.scale, graph.recomputes)
        if gradient.isfinite().all() or not at_maps.isfinite().all():
            return gradient / self.scale
        if self.scale == LOWER_SCALE:
            self.recorder.widen()
        self.scale = LOWER_SCALE
        raise Overflow

    def apply_hooks(self, entry: dict[str, Any]) -> None:
        if entry.get("hooks") is not None or self.model.current_patcher.current_hooks is not None:
            with torch.inference_mode():  # hooks rewrite the weights, which is not for autograd to see
                self.model.current_patcher.apply_hooks(hooks=entry.get("hooks"))

    def run(self, latent: Tensor, point: Point, entry: dict[str, Any]) -> Tensor:
        with suppress(LastLayerRead):
            x = latent / input_scale(self.model, point.sigma)
            comfy.samplers.calc_cond_batch(self.model, [[entry]], x, point.sigma, point.options)
        return self.probe.mean(len(latent))


class Differentiable(torch.autograd.Function):
    """Keeps the model's graph to itself, so that either half can be run again in another way."""

    @staticmethod
    def forward(ctx: Any, latent: Tensor, owner: GradientPass, point: Point) -> Tensor:
        ctx.owner, ctx.point = owner, point
        return owner.persist(partial(owner.forward, point), len(latent))

    @staticmethod
    def backward(ctx: Any, at_maps: Tensor) -> tuple[Tensor, None, None]:
        return ctx.owner.persist(partial(ctx.owner.backward, ctx.point, at_maps), len(at_maps)), None, None
