"""What a gradient pass holds, what is reserved for it, and how it shrinks to fit."""

from functools import partial

import comfy.model_management
import comfy.supported_models
import pytest
import torch
from comfyui_conform.conform_core.backward import attention
from comfyui_conform.nodes.host.families import family_of
from comfyui_conform.nodes.host.gradient.memory import Needs, Saving, idle_memory, needs_of
from gradients import Landscape, explore
from narrow_sd15 import GROUPS, narrow_sd15, prompt
from torch.nn.attention import SDPBackend, sdpa_kernel

from harness.peak_memory import peak_bytes
from harness.random_models import random_conditioning, random_unet, seeded
from harness.random_transformers import random_latent, random_prompt, random_transformer
from harness.sampling import guided, sample

CPU = torch.device("cpu")


def subject(name):
    """In bf16, as on a card, and large enough that activations outweigh everything else."""
    if name == "SD15":
        model = random_unet(name, dtype=torch.bfloat16, model_channels=64)
        return model, random_conditioning(model, "positive", GROUPS), seeded("noise", (1, 4, 32, 32))
    model = random_transformer(name, dtype=torch.bfloat16)
    return model, random_prompt(name, GROUPS), random_latent(name, (16, 16) if name == "z-image" else (24, 24))


def needs(model, positive, shape):
    family, entry = family_of(model.model), {"cross_attn": positive[0][0]} | positive[0][1]
    last = family.taps(model.model.diffusion_model)[-1].block
    return needs_of(model.model, family, last, entry, shape, model.model.get_dtype_inference())


def needs_in_run(landscape, latent):
    run = landscape.gradient_pass
    return needs_of(run.model, run.family, run.probe.taps[-1].block, run.entry, latent.shape, torch.bfloat16)


@pytest.mark.parametrize("name", ["SD15", "sd3.5-medium", "flux", "qwen-image", "z-image", "krea2", "anima"])
def test_the_estimate_covers_the_measured_peak_without_doubling_it(name):
    if name == "krea2" and not hasattr(comfy.supported_models, "Krea2"):
        pytest.skip("This ComfyUI is older than Krea 2.")

    def visit(landscape, latent):
        peaks = []
        for landscape.gradient_pass.saving in (Saving.KEEP_ACTIVATIONS, Saving.RECOMPUTE_BLOCKS):
            peaks.append(peak_bytes(partial(landscape.gradient, latent), CPU))
        return *peaks, needs_in_run(landscape, latent)

    kept, recomputed, estimate = explore(*subject(name), visit, "fast")
    assert recomputed < kept
    assert kept < estimate.holding(0) < 2 * kept
    assert recomputed < estimate.least(1) < 2 * recomputed


def test_with_room_for_half_the_activations_only_the_first_blocks_are_recomputed(monkeypatch):
    model, positive, noise = subject("flux")
    expected, estimate = explore(
        model, positive, noise, lambda *at: (Landscape.gradient(*at), needs_in_run(*at)), "fast"
    )
    room, runs = estimate.holding(0) / 2, []
    monkeypatch.setattr(comfy.model_management, "get_free_memory", lambda *_, **__: room)

    def visit(landscape, latent):
        blocks = landscape.gradient_pass.own_blocks
        for block in blocks:
            block.register_forward_pre_hook(lambda block, _: runs.append(block))
        assert peak_bytes(lambda: runs.append(landscape.gradient(latent)), CPU) < room
        assert torch.equal(runs.pop(), expected)
        assert [runs.count(block) for block in blocks] == [2] * 5 + [1] * 3

    explore(model, positive, noise, visit, "fast")


def test_a_device_with_no_fused_backward_keeps_no_token_by_token_matrix(monkeypatch):
    model, positive = random_transformer("flux", depth=1, depth_single_blocks=2), random_prompt("flux", GROUPS)
    noise, matrix = random_latent("flux", (32, 32)), 2 * 1024**2 * 4
    monkeypatch.setattr(attention, "CHUNK", 2**16)

    def visit(landscape, latent):
        landscape.gradient_pass.saving = Saving.RECOMPUTE_BLOCKS
        found = []
        return peak_bytes(lambda: found.append(landscape.gradient(latent)), CPU), found[0]

    fused_needs, (usual, expected) = needs(model, positive, noise.shape), explore(model, positive, noise, visit, "fast")
    with sdpa_kernel(SDPBackend.MATH):
        peak, gradient = explore(model, positive, noise, visit, "fast")
        assert needs(model, positive, noise.shape).least(1) == fused_needs.least(1) + attention.WORKSPACE
    assert peak < usual + matrix / 2
    assert (gradient - expected).norm() < 1e-4 * expected.norm()


def test_the_hosts_fp32_attention_is_honoured(monkeypatch):
    model, calls, chunks = random_transformer("flux", dtype=torch.float16), [], attention.chunks
    monkeypatch.setattr(attention, "chunks", lambda *args: calls.append(None) or chunks(*args))
    look = partial(explore, model, random_prompt("flux", GROUPS), random_latent("flux"), Landscape.maps)
    expected = look()
    assert not calls
    monkeypatch.setattr("comfy.ldm.modules.attention.FORCE_UPCAST_ATTENTION_DTYPE", {torch.float16: torch.float32})
    assert torch.allclose(look(), expected, atol=1e-2)
    assert calls


@pytest.mark.parametrize("staged", [0, 400, 600])
def test_under_dynamic_vram_idle_memory_is_the_same_however_much_of_the_model_is_staged(staged, monkeypatch):
    model = narrow_sd15().clone()
    if "vbars_analyze" not in model.get_free_memory.__code__.co_names:
        pytest.skip("this ComfyUI does not count staged weights")
    monkeypatch.setattr(model, "is_dynamic", lambda: True)
    monkeypatch.setattr(model, "model_size", lambda: 600)
    monkeypatch.setattr("comfy.memory_management.aimdo_enabled", True)
    monkeypatch.setattr("comfy_aimdo.model_vbar.vbars_analyze", lambda *_: staged)
    monkeypatch.setattr(comfy.model_management, "get_free_memory", lambda *_, **__: 1000 - staged)
    assert idle_memory(model) == 400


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
    needed = needs(model, grouped, noise.shape).least(1)
    assert stock == ungrouped == switched_off < needed <= reserved < needed + stock


def test_references_count_towards_the_estimate():
    model, [(text, extras)] = random_transformer("flux"), random_prompt("flux", GROUPS)
    edit = [[text, extras | {"reference_latents": [random_latent("flux", (8, 8))]}]]
    assert needs(model, edit, (1, 16, 16, 16)) == needs(model, [[text, extras]], (1, 16, 16, 32))


@pytest.mark.parametrize(
    ("free", "can_split", "expected"),
    [
        (100, True, (Saving.KEEP_ACTIVATIONS, 0)),
        (99, True, (Saving.KEEP_ACTIVATIONS, 1)),
        (50, True, (Saving.KEEP_ACTIVATIONS, 3)),
        (45, True, (Saving.PICTURE_BY_PICTURE, 4)),
        (45, False, (Saving.RECOMPUTE_BLOCKS, 4)),
    ],
)
def test_a_batch_of_two_runs_in_the_quickest_way_that_fits(free, can_split, expected):
    assert Needs([1] * 4, [10] * 4, 10, can_split).within(free, 2) == expected


def test_on_a_full_card_the_first_pass_already_goes_picture_by_picture(monkeypatch):
    model, noise = narrow_sd15(), seeded("noise", (2, 4, 8, 8))

    def batches_recorded():
        sizes = []
        first_block = model.model.diffusion_model.input_blocks[1][0]
        with first_block.register_forward_pre_hook(lambda _, args: sizes.append(len(args[0]) * args[0].requires_grad)):
            explore(model, prompt(), noise, Landscape.gradient)
        return [size for size in sizes if size]

    assert batches_recorded() == [2]
    monkeypatch.setattr(comfy.model_management, "get_free_memory", lambda *_, **__: 1000)
    assert batches_recorded() == [1, 1, 1, 1]  # each is recorded, then recomputed
