"""What a gradient pass holds, what is reserved for it, and how it shrinks to fit."""

from functools import partial

import comfy.model_management
import pytest
import torch
from comfyui_conform.conform_core.fused_maps import attention_with_maps
from comfyui_conform.nodes.host.families import family_of
from comfyui_conform.nodes.host.gradient.gradient_pass import Saving
from comfyui_conform.nodes.host.gradient.memory import Needs, needs_of
from gradients import explore
from narrow_sd15 import GROUPS, narrow_sd15, prompt

from harness.peak_memory import peak_bytes
from harness.random_models import random_conditioning, random_unet, seeded
from harness.random_transformers import random_latent, random_prompt, random_transformer
from harness.sampling import guided, sample

CPU = torch.device("cpu")


def subject(name):
    """In bf16, as on a card, and large enough that activations outweigh everything else."""
    if name == "SD15":
        model = random_unet(name, dtype=torch.bfloat16, model_channels=64)
        return model, random_conditioning(model, "positive", GROUPS), seeded("noise", (1, 4, 48, 48))
    model = random_transformer(name, dtype=torch.bfloat16)
    return model, random_prompt(name, GROUPS), random_latent(name, (40, 40))


def needs(model, positive, shape, mode="fast"):
    return needs_of(model.model, family_of(model.model), mode, {"cross_attn": positive[0][0]} | positive[0][1], shape)


def peaks(landscape, latent):
    found = []
    for landscape.gradient_pass.saving in (Saving.KEEP_ACTIVATIONS, Saving.RECOMPUTE_BLOCKS):
        found.append(peak_bytes(partial(landscape.gradient, latent), CPU))
    return found


@pytest.mark.parametrize("name", ["SD15", "sd3.5-medium", "flux", "qwen-image", "z-image", "anima"])
def test_the_estimate_covers_the_measured_peak_without_doubling_it(name):
    model, positive, noise = subject(name)
    kept, recomputed = explore(model, positive, noise, peaks, "fast")
    estimate = needs(model, positive, noise.shape)
    assert recomputed < kept
    assert kept < estimate.keeping < 2 * kept
    assert recomputed < estimate.recomputing < 2 * recomputed


def test_joint_maps_and_their_gradient_build_no_token_by_token_matrix():
    tokens = 4096
    q, k, v = (seeded(name, (1, 1, tokens, 16)).requires_grad_() for name in "qkv")

    def run():
        attention_with_maps(q, k, v, torch.tensor([2, 3, 6]))[1].square().sum().backward()

    assert peak_bytes(run, CPU) < tokens**2 * q.element_size() / 10


@pytest.fixture
def room_asked(monkeypatch):
    """The least room that each run has ComfyUI leave beside the weights."""
    load, asked = comfy.model_management.load_models_gpu, []

    def spy(models, **options):
        asked.append(options["minimum_memory_required"])
        load(models, **options)

    monkeypatch.setattr(comfy.model_management, "load_models_gpu", spy)
    return asked


@pytest.mark.parametrize("batch", [1, 2])
def test_room_for_one_picture_is_reserved_when_there_is_something_to_guide(batch, room_asked, monkeypatch):
    model, noise = random_transformer("flux"), random_latent("flux", batch=batch)
    monkeypatch.setattr(model.model, "memory_usage_factor", 0.01)  # as small as the model
    grouped, plain = random_prompt("flux", GROUPS), random_prompt("flux")
    steered = guided(model, "fast")[0]
    for arm, positive in (
        (model, grouped),
        (steered, plain),
        (guided(steered, "fast", 0)[0], grouped),
        (steered, grouped),
    ):
        assert sample(arm, positive, plain, noise, steps=1, cfg=1).shape == noise.shape
    stock, ungrouped, switched_off, reserved = room_asked
    needed = needs(model, grouped, noise.shape).recomputing
    assert stock == ungrouped == switched_off < needed <= reserved < needed + stock


def test_references_count_towards_the_estimate():
    model, [(text, extras)] = random_transformer("flux"), random_prompt("flux", GROUPS)
    edit = [[text, extras | {"reference_latents": [random_latent("flux", (8, 8))]}]]
    assert needs(model, edit, (1, 16, 16, 16)) == needs(model, [[text, extras]], (1, 16, 16, 32))


@pytest.mark.parametrize(
    ("needed", "free", "expected"),
    [
        (Needs(10, 3, 99, True), 20, Saving.KEEP_ACTIVATIONS),
        (Needs(10, 3, 9, True), 20, Saving.RECOMPUTE_BLOCKS),
        (Needs(10, 3, 99, True), 19, Saving.RECOMPUTE_BLOCKS),
        (Needs(10, 3, 99, True), 5, Saving.PICTURE_BY_PICTURE),
        (Needs(10, 3, 99, False), 5, Saving.RECOMPUTE_BLOCKS),
    ],
)
def test_a_batch_of_two_runs_in_the_quickest_way_that_fits(needed, free, expected):
    assert needed.saving_within(free, 2) is expected


def test_on_a_full_card_the_first_pass_already_goes_picture_by_picture(monkeypatch):
    model, noise = narrow_sd15(), seeded("noise", (2, 4, 16, 16))

    def batches_recorded():
        sizes = []
        first_block = model.model.diffusion_model.input_blocks[1][0]
        with first_block.register_forward_pre_hook(lambda _, args: sizes.append(len(args[0]) * args[0].requires_grad)):
            sample(guided(model, "fast")[0], prompt(), prompt(), noise, steps=1, cfg=1)
        return [size for size in sizes if size]

    assert batches_recorded() == [2]
    monkeypatch.setattr(comfy.model_management, "get_free_memory", lambda *_, **__: 1000)
    assert batches_recorded() == [1, 1, 1, 1]  # each is recorded, then recomputed
