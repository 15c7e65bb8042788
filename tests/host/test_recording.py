"""A run's first gradient pass is watched. Later ones take a light path where they can, to the same gradient."""

import ctypes
from functools import partial
from unittest.mock import patch

import comfy.utils
import pytest
import torch
from comfyui_conform.conform_core.backward.tape import NoGradient, Tape
from comfyui_conform.nodes.host.gradient.memory import Saving
from gradients import Landscape, explore
from narrow_sd15 import GROUPS, prompt
from tiny_unet import tiny_unet
from torch.overrides import TorchFunctionMode

from harness.random_models import seeded
from harness.random_transformers import random_latent, random_prompt, random_transformer

NOISE = seeded("noise", (1, 4, 8, 8))


def cosine(a, b):
    return float(torch.cosine_similarity(a.flatten(), b.flatten(), dim=0, eps=1e-30))


def patched(change):
    """A UNet with `change` applied to the activations after its first block."""
    model = tiny_unet().clone()
    model.set_model_input_block_patch(lambda h, options: change(h) if options["block"] == ("input", 1) else h)
    return model


@pytest.mark.parametrize("saving", [Saving.KEEP_ACTIVATIONS, Saving.RECOMPUTE_BLOCKS], ids=lambda saving: saving.name)
@pytest.mark.parametrize(("name", "is_light"), [("UNet", True), ("cast", True), ("z-image", True), ("flux", False)])
def test_the_second_pass_gives_the_gradient_of_the_first(name, is_light, saving):
    def visit(landscape, latent):
        first = landscape.gradient(latent)
        assert landscape.gradient_pass.recorder.is_watching != is_light
        assert torch.equal(landscape.gradient(latent), first)
        assert landscape.gradient_pass.recorder.is_watching != is_light

    if name == "UNet":
        explore(tiny_unet(), prompt(), NOISE, visit, saving=saving)
    elif name == "cast":
        explore(in_fp16(tiny_unet()), prompt(), NOISE, visit, saving=saving)
    else:
        explore(random_transformer(name), random_prompt(name, GROUPS), random_latent(name), visit, saving=saving)


def watched_and_gradient(landscape, latent):
    with patch.object(Tape, "__enter__", autospec=True, side_effect=TorchFunctionMode.__enter__) as entered:
        gradient = landscape.gradient(latent)
    return entered.called, gradient


def test_a_later_run_of_a_network_is_watched_only_if_it_is_patched_or_computes_in_another_type():
    model = tiny_unet.__wrapped__()
    (first_watched, first), (watched, second) = (explore(model, prompt(), NOISE, watched_and_gradient) for _ in "12")
    assert first_watched and not watched and torch.equal(first, second)
    with_patch = model.clone()
    with_patch.set_model_input_block_patch(lambda h, _: h)
    for other in (with_patch, with_patch, in_fp16(model)):
        assert explore(other, prompt(), NOISE, watched_and_gradient)[0]
    with model.model.diffusion_model.input_blocks[1].register_forward_hook(lambda *_: None):
        assert explore(model, prompt(), NOISE, watched_and_gradient)[0]


with torch.inference_mode():
    ONE = torch.ones(1)


def overwrite(h):
    result = h.sin()
    h += 1
    return result


def join_in_place(h):
    return torch.cat([2 * half for half in h.chunk(2, 1)], 1, out=h)


@pytest.mark.parametrize(
    ("habit", "tidy"),
    [(overwrite, torch.sin), (ONE.mul, lambda h: h), (join_in_place, lambda h: 2 * h)],
    ids=["in place", "inference tensor", "out"],
)
def test_a_patch_that_starts_later_in_the_run_is_watched_from_then_on(habit, tidy):
    habits = [tidy]

    def visit(landscape, latent):
        expected = landscape.gradient(latent)
        assert not landscape.gradient_pass.recorder.is_watching
        habits.append(habit)
        assert torch.equal(landscape.gradient(latent), expected)

    explore(patched(lambda h: habits[-1](h.clone())), prompt(), NOISE, visit)


def test_a_weight_that_the_host_replaces_between_passes_is_followed():
    model, key = tiny_unet.__wrapped__(), "diffusion_model.input_blocks.3.1.transformer_blocks.0.attn2.to_v.weight"

    def visit(landscape, latent):
        before = landscape.gradient(latent)
        comfy.utils.set_attr_param(model.model, key, -comfy.utils.get_attr(model.model, key))
        return before, landscape.gradient(latent)

    before, after = explore(model, prompt(), NOISE, visit)
    assert torch.equal(after, explore(model, prompt(), NOISE, Landscape.gradient))
    assert not torch.equal(after, before)


def test_the_prompts_keys_are_computed_once_for_each_noise_level():
    keys = []

    def visit(landscape, latent):
        landscape.gradient(latent)
        landscape.gradient(latent / 2)
        landscape.sigma = landscape.sigma / 2
        landscape.gradient(latent)

    layer = tiny_unet().model.diffusion_model.middle_block[1].transformer_blocks[0].attn2.to_k
    with layer.register_forward_hook(lambda _, __, k: keys.append(k)):
        explore(tiny_unet(), prompt(), NOISE, visit)
    assert keys[0] is keys[1] is not keys[2]


def by_pointer(h):
    h, result = h.contiguous(), torch.empty(h.shape)
    ctypes.memmove(result.data_ptr(), h.data_ptr(), h.nbytes)
    return result


def by_capsule(h):
    return torch.from_dlpack(h.detach().__dlpack__())


@pytest.mark.parametrize("kernel", [by_pointer, by_capsule])
def test_a_kernel_that_autograd_cannot_see_is_refused(kernel):
    with pytest.raises(NoGradient, match="kernel that has no gradient"):
        explore(patched(lambda h: h + kernel(h)), prompt(), NOISE, Landscape.gradient)


def in_fp16(model):
    half = model.clone()
    half.set_model_compute_dtype(torch.float16)
    return half


def gradient_and_type(landscape, latent):
    return landscape.gradient(latent), landscape.gradient_pass.recorder.dtype


@pytest.mark.parametrize(("inflation", "dtype"), [(1, torch.float16), (3000, torch.float32)])
def test_a_network_that_saturates_fp16_is_differentiated_in_a_wider_type(inflation, dtype):
    model, positive, noise = random_transformer("z-image"), random_prompt("z-image", GROUPS), random_latent("z-image")
    with torch.inference_mode():
        for block in model.model.diffusion_model.layers:
            block.feed_forward.w3.weight.mul_(10 * inflation)
    exact = explore(model, positive, noise, Landscape.gradient)
    gradient, used = explore(in_fp16(model), positive, noise, gradient_and_type)
    assert used == dtype
    assert cosine(gradient, exact) > 0.99


@pytest.mark.parametrize(("excess", "dtype"), [(2, torch.float16), (200, torch.float32)])
def test_a_gradient_that_overflows_fp16_is_taken_again_at_a_lower_scale_then_in_a_wider_type(excess, dtype):
    def visit(scale, landscape, latent):
        with torch.inference_mode(False), torch.enable_grad():
            leaf = latent.clone().requires_grad_()
            maps = landscape.maps(leaf)
            (gradient,) = torch.autograd.grad(maps, leaf, scale * seeded("pull", maps.shape))
        return gradient / scale, landscape.gradient_pass.recorder.dtype

    exact, _ = explore(tiny_unet(), prompt(), NOISE, partial(visit, 1))
    scale = excess * torch.finfo(torch.float16).max / float(exact.abs().max())
    gradient, used = explore(in_fp16(tiny_unet()), prompt(), NOISE, partial(visit, scale))
    assert used == dtype
    assert (gradient - exact).norm() < 0.05 * exact.norm()
