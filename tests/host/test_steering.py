"""Steering, and fast mode's choices, through ComfyUI's own sampler."""

from dataclasses import replace
from functools import cache

import pytest
import torch
import torch.nn.functional as F
from comfy.ldm.modules import attention
from comfyui_conform.conform_core.scene import Scene
from comfyui_conform.conform_core.steering import OTHERS, OWN, Widening
from comfyui_conform.demo.judge import judge
from comfyui_conform.demo.rows import requests
from comfyui_conform.nodes.host.demo_model import load_demo
from comfyui_conform.nodes.host.text.conditioning import SCENE_KEY
from comfyui_conform.nodes.token_groups import ConformTokenGroups
from family_cases import CASES
from narrow_sd15 import NOISE, draw, narrow_sd15, placed, prompt
from torch.overrides import TorchFunctionMode

import nodes
from harness.random_models import seeded
from harness.sampling import guided, sample

demo = cache(load_demo)


class BiasedCalls(TorchFunctionMode):
    """The bias of each attention call that has one, as extra channels or as a mask: (batch, query, key)."""

    def __init__(self):
        super().__init__()
        self.sizes, self.biases = set(), []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func is F.scaled_dot_product_attention:
            q, k, v = args[:3]
            if v.shape[-1] - 8 in self.sizes and v[..., -8:].equal(k[..., -8:]):
                self.biases.append(q[:, 0, :, -8:] @ k[:, 0, :, -8:].mT / q.shape[-1] ** 0.5)
            elif (mask := (kwargs or {}).get("attn_mask")) is not None and mask.shape[-2] > 1 and mask.min() > -100:
                self.biases.append(mask[:, 0])
            self.sizes.add(v.shape[-1])
        return func(*args, **(kwargs or {}))


def test_widened_attention_equals_attention_with_the_whole_bias():
    q, k, v = (seeded(name, (2, 3, length, 16)) for name, length in (("q", 5), ("k", 7), ("v", 7)))
    by_query, by_key = seeded("by query", (2, 1, 5, 8)), seeded("by key", (2, 1, 7, 8))
    widened = F.scaled_dot_product_attention(*Widening(by_query, by_key, q.shape[1], 16, 0.1)(q, k, v))[..., :16]
    assert torch.allclose(widened, (0.1 * q @ k.mT + by_query @ by_key.mT).softmax(-1) @ v, atol=1e-5)


def test_only_the_positive_prompts_attributes_are_steered_in_every_copy_of_it():
    model, reports = guided(narrow_sd15(), "keep_layout")
    with BiasedCalls() as spy:
        draw(model, negative=prompt("negative", None, tokens=154))
    assert len(spy.biases) == 16 * len(reports[0].traces[0].steered_steps) > 0
    for bias in spy.biases:
        [positive] = (row for row in bias if row.any())
        assert positive.any(0).nonzero().flatten().tolist() == [2, 6, 77 + 2, 77 + 6]
        # What one subject's colour gains at a place, the other's loses.
        assert torch.allclose(positive[:, 2] + positive[:, 6], torch.tensor(OWN + OTHERS), atol=1e-4)
    assert reports[0].outcome().status == "guided"
    assert not reports[0].updates


def in_an_area(conditioning):
    return nodes.ConditioningSetArea().append(conditioning, 64, 128, 0, 0, 1.0)[0]


def test_a_prompt_with_an_area_is_steered_and_the_hosts_negative_copy_of_it_is_not():
    def last_predictions(model):
        calls, model = [], model.clone()
        model.set_model_sampler_post_cfg_function(lambda args: (calls.append(args), args["denoised"])[1])
        draw(model, in_an_area(prompt()), steps=2)
        return calls[-1]["cond_denoised"], calls[-1]["uncond_denoised"]

    plain, steered = last_predictions(narrow_sd15()), last_predictions(guided(narrow_sd15(), "keep_layout")[0])
    positive, negative = ((ours - stock).norm() for ours, stock in zip(steered, plain, strict=True))
    assert negative < 0.01 * positive


def test_the_hosts_positive_copy_of_a_negative_with_an_area_is_not_guided():
    model, reports = guided(narrow_sd15(), "fast")
    draw(model, prompt("positive", None), in_an_area(prompt("negative")), steps=2)
    assert reports[0].outcome().reason.code == "groups_on_negative"


@pytest.mark.parametrize("name", ["SD3.5", "Flux.1 Kontext", "Qwen-Image", "Lumina 2", "Z-Image", "Anima", "PixArt"])
def test_a_transformers_picture_alone_is_steered_and_a_faint_bias_leaves_it_as_it_was(name):
    case = CASES[name]
    positive, negative, noise = case.prompt(), case.prompt("green horse"), case.noise()

    def drawn(model):
        return sample(model, positive, negative, noise, steps=2, cfg=2, scheduler="simple")

    stock, faint = drawn(case.model()), drawn(guided(case.model(), "keep_layout", 1e-6)[0])
    with BiasedCalls() as spy:
        steered = drawn(guided(case.model(), "keep_layout")[0])
    assert (faint - stock).norm() < 0.05 * (steered - stock).norm()
    cells = noise.shape[-2:].numel() // case.patch_size**2
    assert {(int(b.any(2).any(1).sum()), int(b.any(2).any(0).sum())) for b in spy.biases} == {(len(noise), cells)}


@pytest.mark.parametrize("backend", [attention.attention_sub_quad, attention.attention_split])
def test_the_hosts_slicing_backends_steer_alike(backend, monkeypatch):
    model = guided(narrow_sd15(), "keep_layout")[0]
    fused = draw(model)
    monkeypatch.setattr(attention, "optimized_attention", backend)
    assert (draw(model) - fused).norm() < 0.01 * (draw(narrow_sd15()) - fused).norm()


@pytest.mark.parametrize("name", ["SD15", "Flux.1 Kontext", "Z-Image", "PixArt"])
def test_a_place_is_steered_from_the_first_step_on_its_own_side_of_a_grid_that_is_not_square(name):
    if name == "SD15":
        model, positive, noise, patch = narrow_sd15(), prompt(), seeded("noise", (1, 4, 16, 24)), 1
    else:
        case = CASES[name]
        model, positive, noise, patch = case.model(), case.prompt(), case.noise()[:1], case.patch_size
    positive = placed(positive, {"place": ("left",)}, {"place": ("bottom",)})
    with BiasedCalls() as spy:
        sample(guided(model, "fast")[0], positive, positive, noise, steps=2, cfg=1, scheduler="simple")
    bias, grid = spy.biases[0][0], [side // patch for side in noise.shape[-2:]]
    left, bottom = bias[bias.any(1)][:, bias.any(0)].unflatten(0, grid)[..., [0, -1]].unbind(-1)
    assert left[:, 0].min() > -0.5 and left[:, -1].max() < -10
    assert bottom[-1].min() > -0.5 and bottom[0].max() < -10


def test_keep_layout_moves_nothing_to_its_place():
    model, positive = guided(narrow_sd15(), "keep_layout")[0], placed(prompt(), {"place": ("left",)}, {"count": 3})
    assert torch.equal(draw(model, positive), draw(model, prompt()))


def test_another_packs_attention_override_still_serves_the_calls_that_are_not_steered():
    model, calls = narrow_sd15().clone(), []
    model.model_options["transformer_options"]["optimized_attention_override"] = lambda backend, q, k, *args, **more: (
        calls.append(q.shape[1] == k.shape[1]),
        backend(q, k, *args, **more),
    )[1]
    draw(model)
    self_attention = calls.count(True)
    calls.clear()
    draw(guided(model, "keep_layout")[0])
    assert calls.count(True) == self_attention


def test_reading_attention_changes_nothing_where_there_is_nothing_to_steer():
    bare = prompt(groups=[[2], [6]])
    model, reports = guided(narrow_sd15(), "keep_layout")
    assert torch.equal(draw(model, bare, noise=NOISE), draw(narrow_sd15(), bare, noise=NOISE))
    assert reports[0].outcome().reason.code == "nothing_to_steer"


@pytest.mark.parametrize(("asked", "updated"), [({"place": ("left",)}, [0, 1]), ({"count": 3}, [2, 3])])
def test_a_unet_is_placed_from_its_first_step_and_counted_later(asked, updated):
    [[text, extras]] = prompt(groups=[[2], [6]])
    scene = Scene((replace(extras[SCENE_KEY].subjects[0], **asked),))
    model, reports = guided(narrow_sd15(), "fast")
    sample(model, [[text, extras | {SCENE_KEY: scene}]], [[text, {}]], NOISE, steps=8, scheduler="simple")
    assert reports[0].traces[0].steps == updated


def demo_latents(text, mode, seeds, cfg=2):
    model, clip, _ = demo()
    positive, negative = (ConformTokenGroups.execute(clip, words)[0] for words in (text, ""))
    noise = torch.stack([seeded(f"{text} {seed}", (16, 8, 8)) for seed in seeds])
    model = guided(model, mode)[0] if mode else model
    return sample(model, positive, negative, noise, steps=8, cfg=cfg, scheduler="simple")


@pytest.mark.parametrize("cfg", [1, 2])
def test_a_picture_is_the_same_alone_and_in_a_batch(cfg):
    text = "a cat with a red cap to the left of a dog with a blue cap"
    alone = [demo_latents(text, "fast", [seed], cfg) for seed in range(3)]
    assert torch.allclose(torch.cat(alone), demo_latents(text, "fast", range(3), cfg), atol=0.01)


def test_a_lone_subject_with_parts_gets_the_plain_picture():
    text = "a cat with a red cap and a blue coat"
    assert torch.equal(demo_latents(text, "fast", [0]), demo_latents(text, None, [0]))


def test_the_gradient_pass_stops_at_the_depth_that_the_heads_need():
    blocks, ran = demo()[0].model.diffusion_model.single_blocks, []
    with (
        blocks[0].register_forward_pre_hook(lambda *_: ran.append(("first", torch.is_grad_enabled()))),
        blocks[-1].register_forward_pre_hook(lambda *_: ran.append(("last", torch.is_grad_enabled()))),
    ):
        demo_latents("a cat and a dog", "fast", [1])
    assert ("first", True) in ran
    assert ("last", True) not in ran


@pytest.mark.slow
@pytest.mark.parametrize(
    ("row", "mode", "gone"),
    [("two-caps", "fast", 0.4), ("two-caps", "keep_layout", 0.2), ("sides", "fast", 0.75), ("counts", "fast", 0.33)],
)
def test_guidance_removes_a_good_share_of_the_demo_models_failures(row, mode, gone):
    assert failures(row, mode) <= (1 - gone) * failures(row, None)
    assert failures(row, None) > 10


@pytest.mark.slow
def test_sides_are_mended_without_cfg_too():
    assert failures("sides", "fast", cfg=1) <= 0.25 * failures("sides", None, cfg=1)


@cache
def failures(row, mode, cfg=2):
    prompts, seeds = (12, 16) if row == "counts" else (6, 8)  # a smaller gain takes more pictures to see
    return sum(
        not judge(picture.numpy(), request).success
        for request in requests(row, "report")[:prompts]
        for picture in demo()[2].decode(demo_latents(request.caption, mode, range(seeds), cfg)).detach()
    )
