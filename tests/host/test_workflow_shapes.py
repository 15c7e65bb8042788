"""Split runs, second passes, masks, areas, ranges and batches."""

from types import SimpleNamespace

import comfy.sample
import comfy.samplers
import pytest
import torch
import torch.nn.functional as F
from comfy_execution.graph import DynamicPrompt
from comfy_execution.progress import get_progress_state
from comfy_execution.utils import CurrentNodeContext
from comfyui_conform.conform_core.scene import Phrase, Scene, Subject
from comfyui_conform.nodes.host.text.conditioning import SCENE_KEY
from narrow_sd15 import NOISE, draw, losses, prompt
from tiny_unet import tiny_unet

import nodes
from harness.random_models import seeded
from harness.sampling import guided

PHOTO = seeded("photo", NOISE.shape)
LEFT_HALF = (torch.arange(16) < 8).float().expand(1, 16, 16)


def reason(report):
    return getattr(report.outcome().reason, "code", None)


def masked(conditioning, mask):
    return nodes.ConditioningSetMask().append(conditioning, mask, "default", 1.0)[0]


def test_strength_0_and_a_stock_run_after_a_guided_one_are_bit_identical():
    model = tiny_unet.__wrapped__()
    stock = draw(model)
    assert torch.equal(draw(guided(model, strength=0)[0]), stock)
    assert not torch.equal(draw(guided(model, "fast")[0]), stock)
    assert torch.equal(draw(model), stock)
    for module in model.model.modules():
        assert not ("forward" in vars(module) or module._forward_hooks or module._forward_pre_hooks)


@pytest.mark.parametrize("sampler", ["euler", "euler_ancestral"])
def test_the_same_seed_gives_the_same_picture(sampler):
    model, _ = guided(tiny_unet(), refinements=2)
    assert torch.equal(draw(model, sampler=sampler), draw(model, sampler=sampler))


@pytest.mark.parametrize("mode", ["paper", "fast"])
def test_each_picture_of_a_batch_is_guided_as_it_would_be_alone(mode):
    model, _ = guided(tiny_unet(), mode, refinements=2)
    noise = seeded("batch", (3, 4, 16, 16))
    alone, plain = (draw(m, noise=noise[1:2]) for m in (model, tiny_unet()))
    assert (draw(model, noise=noise)[1:2] - alone).norm() < 0.01 * (alone - plain).norm()


def in_two_nodes(model, cut):
    half = draw(model, steps=10, last_step=cut, scheduler="simple")
    return draw(model, steps=10, noise=torch.zeros_like(NOISE), latent=half, start_step=cut, scheduler="simple")


@pytest.mark.parametrize("cut", [2, 7])
def test_a_run_split_across_two_nodes_equals_the_whole(cut):
    model, _ = guided(tiny_unet(), refinements=2, previous_maps=False)
    whole, plain = (draw(m, steps=10, scheduler="simple") for m in (model, tiny_unet()))
    assert (in_two_nodes(model, cut) - whole).norm() < 0.01 * (whole - plain).norm()


def test_the_second_half_of_a_split_run_gets_its_updates_and_its_steering():
    model, reports = guided(tiny_unet(), "fast")
    draw(model, steps=10, scheduler="simple")
    in_two_nodes(model, 1)
    whole, first, second = (report.outcome() for report in reports)
    assert 0 < second.updates == whole.updates - first.updates
    assert second.steered_steps == whole.steered_steps > 0


def stepping(model, x, sigmas, extra_args, steps, state, **_):
    """Is given the whole schedule each time, runs some steps of it, and keeps its latent for the next node."""
    x, sigmas = state.get("x", x), sigmas[sigmas.nonzero()[0] :]
    for i in steps:
        denoised = model(x, sigmas[i : i + 1], **extra_args)
        x = denoised + (x - denoised) * sigmas[i + 1] / sigmas[i]
    state["x"] = x.clone()
    return x


@pytest.mark.parametrize("cut", [2, 5])
@torch.inference_mode()
def test_a_sampler_that_cuts_the_run_itself_keeps_the_guidance(cut):
    model, reports = guided(tiny_unet(), refinements=1, previous_maps=False)
    sigmas, state = comfy.samplers.calculate_sigmas(model.model.model_sampling, "simple", 10), {}
    latent = torch.zeros_like(NOISE)
    for steps, given in ((range(cut), sigmas), (range(cut, 10), F.pad(sigmas, (1, 1)))):
        sampler = comfy.samplers.KSAMPLER(stepping, {"steps": steps, "state": state})
        latent = comfy.sample.sample_custom(
            model, NOISE, 7.5, sampler, given, prompt(), prompt("negative", None), latent
        )
    whole, plain = (draw(m, steps=10, scheduler="simple") for m in (model, tiny_unet()))
    assert reports[0].updates + reports[1].updates == reports[2].updates
    assert (latent - whole).norm() < 0.01 * (whole - plain).norm()


@pytest.mark.parametrize("mode", ["paper", "fast"])
@pytest.mark.parametrize(
    ("scheduler", "denoise", "latent"),
    [
        *((scheduler, 0.6, PHOTO) for scheduler in ("normal", "simple", "karras", "ddim_uniform", "beta")),
        ("linear_quadratic", 0.1, PHOTO),
        ("linear_quadratic", 0.2, PHOTO),
        ("simple", 0.1, None),
        ("simple", 0.5, None),
    ],
)
def test_a_refining_pass_is_left_alone_and_says_so(mode, scheduler, denoise, latent):
    model, reports = guided(tiny_unet(), mode)
    options = {"latent": latent, "denoise": denoise, "scheduler": scheduler, "steps": 6}
    assert torch.equal(draw(model, **options), draw(tiny_unet(), **options))
    assert reason(reports[0]) == "refining"


@pytest.mark.parametrize(
    ("takes", "latent", "expected"),
    [(["IMAGE"], PHOTO, "pieces"), (["IMAGE", "LATENT"], PHOTO, None), (["IMAGE"], None, None)],
)
def test_a_node_that_reworks_a_finished_picture_is_left_alone_at_any_denoise(takes, latent, expected, monkeypatch):
    node = SimpleNamespace(INPUT_TYPES=lambda: {"required": {kind.lower(): (kind,) for kind in takes}})
    monkeypatch.setitem(nodes.NODE_CLASS_MAPPINGS, "Upscaler", node)
    monkeypatch.setattr(get_progress_state(), "dynprompt", DynamicPrompt({"7": {"class_type": "Upscaler"}}))
    model, reports = guided(tiny_unet(), "fast")
    with CurrentNodeContext("job", "7"):
        draw(model, latent=latent)
    assert reason(reports[0]) == expected


def test_img2img_gets_the_share_of_guidance_that_its_noise_covers():
    model, reports = guided(tiny_unet(), refinements=1)
    draw(model, steps=10)
    draw(model, steps=8, latent=PHOTO, denoise=0.8)
    assert 0 < reports[1].updates < reports[0].updates


@pytest.mark.parametrize(("steps", "mode"), [(4, "fast"), (20, "paper")])
def test_auto_goes_by_the_runs_steps(steps, mode):
    model, reports = guided(tiny_unet(), "auto", refinements=0)
    draw(model, steps=steps, last_step=2)
    assert reports[0].mode == mode


@pytest.mark.parametrize("last_step", [None, 2])
def test_inpainting_changes_nothing_outside_the_mask(last_step):
    options = {"latent": PHOTO, "noise_mask": LEFT_HALF, "last_step": last_step}
    ours, plain = (draw(m, **options) for m in (guided(tiny_unet(), "fast")[0], tiny_unet()))
    assert torch.equal(ours[..., 8:], plain[..., 8:])
    assert not torch.equal(ours[..., :8], plain[..., :8])


@pytest.mark.parametrize(
    "confine",
    [
        lambda c: nodes.ConditioningSetArea().append(c, 64, 128, 0, 0, 1.0)[0],
        lambda c: nodes.ConditioningSetMask().append(c, LEFT_HALF, "default", 1.0)[0],
        lambda c: nodes.ConditioningSetMask().append(c, LEFT_HALF, "mask bounds", 1.0)[0],
    ],
    ids=["area", "mask", "mask bounds"],
)
def test_a_regional_prompt_moves_only_its_region(confine):
    model = tiny_unet().clone()
    inputs = []
    model.set_model_sampler_post_cfg_function(lambda call: inputs.append(call["input"]) or call["denoised"])
    for variant in (model, guided(model, "fast")[0]):
        draw(variant, prompt("background", None) + confine(prompt()), steps=1)
    moved = inputs[1] != inputs[0]
    assert moved[..., :8].float().mean() > 0.9
    assert not moved[..., 8:].any()


def test_combined_prompts_are_each_guided():
    model, reports = guided(tiny_unet(), refinements=2, refine_at=(0,))
    draw(model, prompt() + prompt("second", [[1, 2], [90, 91]], tokens=154))
    for trace in (0, 1):
        assert losses(reports[0], trace)[2] < losses(reports[0], trace)[0]


def test_a_prompt_is_guided_only_in_its_timestep_range():
    model, reports = guided(tiny_unet(), refinements=0)
    for start in (0.25, 0.8):
        late = nodes.ConditioningSetTimestepRange().set_range(prompt(), start, 1.0)[0]
        draw(model, prompt("background", None) + late, steps=10, scheduler="sgm_uniform")
    assert list(reports[0].traces[0].maps) == [3, 4]
    assert "timestep range" in reports[1].summary()


def test_the_negative_prompt_and_cfg_do_not_reach_the_first_updates():
    model, reports = guided(tiny_unet(), refinements=2)
    draw(model, steps=1)
    draw(model, steps=1, cfg=1.0)
    draw(model, steps=1, negative=prompt("long negative", [[1], [9]], tokens=385))
    assert losses(reports[0]) == losses(reports[1]) == losses(reports[2]) != []


@pytest.mark.parametrize("steps", [1, 4, 8])
def test_fast_mode_guides_a_few_step_run_with_one_word_groups(steps):
    model, reports = guided(tiny_unet(), "fast")
    options = {"positive": prompt(groups=[[2], [5]]), "steps": steps, "cfg": 1.0, "sampler": "lcm"}
    assert not torch.equal(draw(model, **options), draw(tiny_unet(), **options))
    assert reports[0].updates


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"positive": prompt(groups=None)}, "no_groups"),
        ({"positive": prompt(groups=None), "negative": prompt()}, "groups_on_negative"),
        ({"positive": prompt(groups=[])}, "no_subjects"),
        ({"positive": prompt(groups=[[2, 3]])}, "one_subject"),
        (
            {"positive": masked(prompt(groups=[[2]]), LEFT_HALF) + masked(prompt(groups=[[3]]), 1 - LEFT_HALF)},
            "apart_already",
        ),
        ({"positive": nodes.ConditioningZeroOut().zero_out(prompt())[0]}, "zeroed"),
        ({"positive": masked(prompt(), 0 * LEFT_HALF)}, "weightless"),
        ({"positive": masked(prompt(), LEFT_HALF), "latent": PHOTO, "noise_mask": 1 - LEFT_HALF}, "weightless"),
        ({"cfg": 0}, "weightless"),
    ],
)
def test_a_prompt_with_nothing_to_guide_is_sampled_plainly_and_says_why(options, expected):
    model, reports = guided(tiny_unet(), "fast")
    assert torch.equal(draw(model, **options), draw(tiny_unet(), **options))
    assert reason(reports[0]) == expected


@pytest.mark.parametrize(
    "subject",
    [
        Subject(Phrase("cat", (2,), (2,)), (Phrase("red cap", (4, 5), (5,)), Phrase("blue coat", (7, 8), (8,)))),
        Subject(Phrase("cats", (2,), (2,)), count=3),
    ],
    ids=["parts", "count"],
)
def test_a_subject_with_a_region_to_itself_is_guided_by_its_parts_or_count(subject):
    [(text, options)] = prompt()
    left = masked([[text, options | {SCENE_KEY: Scene((subject,))}]], LEFT_HALF)
    model, reports = guided(tiny_unet(), "fast")
    draw(model, left + masked(prompt("dog", [[2]]), 1 - LEFT_HALF))
    assert reports[0].outcome().subjects == (subject.label,)


def test_unsampling_is_left_alone():
    model, reports = guided(tiny_unet())
    rising = comfy.samplers.calculate_sigmas(model.model.model_sampling, "normal", 4)[:-1].flip(0)
    draw(model, sigmas=rising, latent=PHOTO)
    assert reason(reports[0]) == "unsampling"


def test_groups_beyond_the_conditioning_are_refused():
    with pytest.raises(ValueError, match="token 91, but the model sees only 77"):
        draw(guided(tiny_unet())[0], prompt(groups=[[2, 3], [90]]))
