"""Split runs, second passes, masks, areas, ranges and batches."""

import comfy.samplers
import pytest
import torch
from narrow_sd15 import GROUPS, NOISE, draw, losses, narrow_sd15, prompt

import nodes
from harness.random_models import random_conditioning, random_unet, seeded
from harness.sampling import guided, sample

PHOTO = seeded("photo", NOISE.shape)
LEFT_HALF = (torch.arange(16) < 8).float().expand(1, 16, 16)


def test_strength_0_and_a_stock_run_after_a_guided_one_are_bit_identical():
    model = random_unet("SD15")
    stock = draw(model)
    assert torch.equal(draw(guided(model, strength=0)[0]), stock)
    assert not torch.equal(draw(guided(model, "fast")[0]), stock)
    assert torch.equal(draw(model), stock)
    for module in model.model.modules():
        assert not ("forward" in vars(module) or module._forward_hooks or module._forward_pre_hooks)


@pytest.mark.parametrize("sampler", ["euler", "euler_ancestral"])
def test_the_same_seed_gives_the_same_picture(sampler):
    model, _ = guided(narrow_sd15(), refinements=2)
    assert torch.equal(draw(model, sampler=sampler), draw(model, sampler=sampler))


@pytest.mark.parametrize("mode", ["paper", "fast"])
def test_each_picture_of_a_batch_is_guided_as_it_would_be_alone(mode):
    model, _ = guided(narrow_sd15(), mode, refinements=2)
    noise = seeded("batch", (3, 4, 16, 16))
    alone, plain = (draw(m, noise=noise[1:2]) for m in (model, narrow_sd15()))
    assert (draw(model, noise=noise)[1:2] - alone).norm() < 0.01 * (alone - plain).norm()


@pytest.mark.parametrize("mode", ["paper", "fast"])
@pytest.mark.parametrize("cut", [2, 7])
def test_a_run_split_across_two_nodes_equals_the_whole(mode, cut):
    model, reports = guided(narrow_sd15(), mode, refinements=2, previous_maps=False)
    whole, plain = draw(model, steps=10), draw(narrow_sd15(), steps=10)

    half = draw(model, steps=10, last_step=cut)
    split = draw(model, steps=10, noise=torch.zeros_like(NOISE), latent=half, start_step=cut)

    assert reports[1].updates + reports[2].updates == reports[0].updates
    assert (split - whole).norm() < 0.01 * (whole - plain).norm()


@pytest.mark.parametrize("mode", ["paper", "fast"])
@pytest.mark.parametrize("scheduler", ["normal", "simple", "karras", "ddim_uniform"])
def test_a_hires_fix_pass_is_left_alone_and_says_so(mode, scheduler):
    model, reports = guided(narrow_sd15(), mode)
    options = {"latent": PHOTO, "denoise": 0.5, "scheduler": scheduler}
    assert torch.equal(draw(model, **options), draw(narrow_sd15(), **options))
    assert "outside the early, noisy steps" in reports[0].summary()


@pytest.mark.parametrize("mode", ["paper", "fast"])
def test_img2img_gets_the_share_of_guidance_that_its_noise_covers(mode):
    model, reports = guided(narrow_sd15(), mode, refinements=1)
    draw(model, steps=8)
    draw(model, steps=6, latent=PHOTO, denoise=0.75)
    assert 0 < reports[1].updates < reports[0].updates


def test_sdxl_base_is_guided_and_its_refiner_is_left_alone():
    (base, base_reports), (refiner, refiner_reports) = (guided(random_unet(n), "fast") for n in ("SDXL", "SDXLRefiner"))
    text = random_conditioning(base, "positive", GROUPS)
    half = sample(base, text, text, NOISE, steps=5, last_step=4)
    text = random_conditioning(refiner, "positive", GROUPS)
    final = sample(refiner, text, text, torch.zeros_like(NOISE), steps=5, latent=half, start_step=4)
    assert final.isfinite().all()
    assert base_reports[0].updates > 0 == refiner_reports[0].updates


@pytest.mark.parametrize("last_step", [None, 2])
def test_inpainting_changes_nothing_outside_the_mask(last_step):
    options = {"latent": PHOTO, "noise_mask": LEFT_HALF, "last_step": last_step}
    ours, plain = (draw(m, **options) for m in (guided(narrow_sd15(), "fast")[0], narrow_sd15()))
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
    model = narrow_sd15().clone()
    inputs = []
    model.set_model_sampler_post_cfg_function(lambda call: inputs.append(call["input"]) or call["denoised"])
    for variant in (model, guided(model, "fast")[0]):
        draw(variant, prompt("background", None) + confine(prompt()), steps=1)
    moved = inputs[1] != inputs[0]
    assert moved[..., :8].float().mean() > 0.9
    assert not moved[..., 8:].any()


def test_combined_prompts_are_each_guided():
    model, reports = guided(narrow_sd15(), refinements=2, refine_at=(0,))
    draw(model, prompt() + prompt("second", [[1, 2], [90, 91]], tokens=154))
    for trace in (0, 1):
        assert losses(reports[0], trace)[2] < losses(reports[0], trace)[0]


def test_a_prompt_is_guided_only_in_its_timestep_range():
    model, reports = guided(narrow_sd15(), refinements=0)
    for start in (0.25, 0.8):
        late = nodes.ConditioningSetTimestepRange().set_range(prompt(), start, 1.0)[0]
        draw(model, prompt("background", None) + late, steps=10, scheduler="sgm_uniform")
    assert list(reports[0].traces[0].maps) == [3, 4]
    assert "timestep range" in reports[1].summary()


def test_the_negative_prompt_and_cfg_do_not_reach_the_first_updates():
    model, reports = guided(narrow_sd15(), refinements=2)
    draw(model, steps=1)
    draw(model, steps=1, cfg=1.0)
    draw(model, steps=1, negative=prompt("long negative", [[1], [9]], tokens=385))
    assert losses(reports[0]) == losses(reports[1]) == losses(reports[2]) != []


@pytest.mark.parametrize("steps", [1, 4, 8])
def test_fast_mode_guides_the_first_step_of_a_few_step_run_with_one_word_groups(steps):
    model, reports = guided(narrow_sd15(), "fast")
    options = {"positive": prompt(groups=[[2], [5]]), "steps": steps, "cfg": 1.0, "sampler": "lcm"}
    assert not torch.equal(draw(model, **options), draw(narrow_sd15(), **options))
    assert 0 in reports[0].traces[0].maps


@pytest.mark.parametrize(("groups", "reason"), [(None, "Token Groups"), ([[2, 3]], "fewer than two groups")])
def test_a_prompt_with_nothing_to_contrast_is_sampled_plainly_and_says_so(groups, reason):
    model, reports = guided(narrow_sd15())
    assert torch.equal(draw(model, prompt(groups=groups)), draw(narrow_sd15()))
    assert reason in reports[0].summary()


def test_unsampling_is_left_alone():
    model, reports = guided(narrow_sd15())
    rising = comfy.samplers.calculate_sigmas(model.model.model_sampling, "normal", 4)[:-1].flip(0)
    draw(model, sigmas=rising, latent=PHOTO)
    assert reports[0].updates == 0


def test_groups_beyond_the_conditioning_are_refused():
    with pytest.raises(ValueError, match="token 91, but the model sees only 77"):
        draw(guided(narrow_sd15())[0], prompt(groups=[[2, 3], [90]]))
