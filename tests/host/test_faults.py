"""Cancelling, running out of memory and non-finite gradients. After each, the model is as it was."""

import gc
import sys
from functools import cache

import comfy.cli_args
import comfy.model_management
import pytest
import torch
from comfyui_conform.nodes.host.sampling.wrapper import with_guidance
from narrow_sd15 import GROUPS, NOISE, draw, prompt
from tiny_unet import tiny_unet

from harness.random_models import random_unet, seeded
from harness.random_transformers import random_latent, random_prompt, random_transformer
from harness.sampling import guided

BATCH = seeded("batch", (2, 4, 12, 12))


@cache
def stock_picture():
    return draw(tiny_unet(), steps=1)


@pytest.fixture(autouse=True)
def the_next_stock_run_is_bit_identical():
    before = stock_picture()
    yield
    assert not comfy.model_management.in_training
    assert torch.equal(draw(tiny_unet(), steps=1), before)


def during_gradient_passes(action):
    """A model on which `action(activations)` runs once in each gradient pass."""

    def patch(h, options):
        if h.requires_grad and options["block"] == ("input", 1):
            action(h)
        return h

    model = tiny_unet().clone()
    model.set_model_input_block_patch(patch)
    return model


def test_cancelling_takes_effect_within_the_pass():
    passes = []

    def cancel_in_the_third(_):
        passes.append(None)
        if len(passes) == 3:
            comfy.model_management.interrupt_current_processing()

    with pytest.raises(comfy.model_management.InterruptProcessingException):
        draw(guided(during_gradient_passes(cancel_in_the_third))[0])
    assert len(passes) == 3


def run_out_of_memory(*_):
    raise torch.OutOfMemoryError


@pytest.mark.parametrize("when", [run_out_of_memory, lambda h: h.register_hook(run_out_of_memory)], ids=["out", "back"])
def test_out_of_memory_retries_smaller_and_gives_the_same_picture(when):
    cramped = during_gradient_passes(lambda h: len(h) > 1 and when(h))
    ours, expected = (draw(guided(m, "fast")[0], noise=BATCH) for m in (cramped, tiny_unet()))
    assert (ours - expected).norm() < 0.01 * (expected - draw(tiny_unet(), noise=BATCH)).norm()


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (torch.OutOfMemoryError(), "lower the picture size"),
        (RuntimeError("MPS backend out of memory"), "lower the picture size"),
        (RuntimeError("another fault"), "another fault"),
    ],
)
def test_out_of_memory_at_the_smallest_says_what_to_lower(error, message):
    def fail(_):
        raise error

    with pytest.raises(RuntimeError, match=message):
        draw(guided(during_gradient_passes(fail))[0], noise=BATCH)


@pytest.mark.parametrize(("mode", "poison"), [("paper", torch.nan), ("paper", torch.inf), ("fast", torch.nan)])
def test_a_non_finite_gradient_is_skipped_for_its_picture_alone(mode, poison):
    factors = torch.tensor([poison, 1]).view(2, 1, 1, 1)
    model, reports = guided(during_gradient_passes(lambda h: h.register_hook(factors.mul)), mode, refinements=1)

    ours = draw(model, noise=BATCH)

    assert ours.isfinite().all()
    assert mode == "fast" or torch.equal(ours[0], draw(tiny_unet(), noise=BATCH)[0])  # fast mode also steers
    assert torch.equal(ours[1], draw(guided(tiny_unet(), mode, refinements=1)[0], noise=BATCH)[1])
    assert f"Skipped {reports[0].updates} " in reports[0].summary()


def test_memory_does_not_grow_with_refinements():
    live_bytes = {}

    def observe(report):
        if report.updates in (2, 30) and not report.finished:
            tensors = (thing for thing in gc.get_objects() if type(thing) is torch.Tensor)
            live_bytes[report.updates] = sum(tensor.nbytes for tensor in tensors)

    gc.collect()
    gc.disable()  # a pass must not need the cycle collector to let go of its activations
    try:
        draw(with_guidance(tiny_unet(), "paper", 1.0, observe, refinements=30), steps=1)
    finally:
        gc.enable()
    assert live_bytes[30] - live_bytes[2] < 1000  # 28 more losses


@pytest.mark.parametrize("name", ["UNet", "flux", "z-image", "pixart"])
def test_the_hosts_modules_classes_and_layers_are_left_as_they_were(name):
    if name == "UNet":
        model, positive, noise = tiny_unet(), prompt(), NOISE
    else:
        model, positive, noise = random_transformer(name), random_prompt(name, GROUPS), random_latent(name)
    layers = list(model.model.diffusion_model.modules())
    modules = [module for name, module in sys.modules.items() if name.startswith("comfy.")]

    def state():
        owners = [*modules, comfy.cli_args.args, *layers, *set(map(type, layers))]
        hooks = [len(layer._forward_hooks) + len(layer._forward_pre_hooks) for layer in layers]
        # A counter is the host's own; ids, since tensors do not compare.
        return hooks, [{k: id(v) for k, v in vars(owner).items() if type(v) not in (int, list)} for owner in owners]

    draw(model, positive, positive, noise, steps=1)
    before = state()
    steered, reports = guided(model, "fast")
    draw(steered, positive, positive, noise)
    assert reports[0].updates
    assert state() == before


@pytest.mark.parametrize("side", [1, 2])
@pytest.mark.parametrize("mode", ["paper", "fast"])
def test_a_latent_of_one_or_two_cells_a_side_is_drawn(side, mode):
    # At 32 channels a group of GroupNorm is one number, and ComfyUI cannot draw such a latent either.
    model = guided(wider_unet(), mode, refinements=0)[0]
    assert draw(model, noise=seeded("noise", (1, 4, side, side)), steps=3).isfinite().all()


@cache
def wider_unet():
    return random_unet("SD15", model_channels=64, channel_mult=[1, 1, 1, 1])
