"""Each objective through ComfyUI's sampler, on a UNet and on transformers."""

import pytest
import torch
from comfyui_conform.nodes.guidance import ConformGuidance
from comfyui_conform.nodes.token_groups import ConformTokenGroups
from narrow_sd15 import NOISE, draw, losses, narrow_sd15, prompt
from test_weights import cosine, subject
from text_encoders import small_clip

from harness.random_models import seeded, with_groups
from harness.sampling import first_update, guided, sample

KNOBS = {
    "attend_and_excite": {"objective": "attend_and_excite"},
    "divide_and_bind": {"objective": "divide_and_bind"},
    "a_star": {"objective": "a_star"},
    "presence": {"presence": 1.0},
}


@pytest.fixture(params=KNOBS)
def knobs(request):
    return KNOBS[request.param]


def first_loss(model, positive, noise, **knobs):
    model, reports = guided(model, "fast", **knobs)
    sample(model, positive, positive, noise, steps=1, cfg=1, scheduler="simple")
    return losses(reports[0])[0]


@pytest.mark.parametrize("name", ["SD15", "sd3.5-medium", "schnell"])
def test_the_update_is_the_steepest_way_down_the_reported_loss(name, knobs):
    model, positive, noise = subject(name)
    down = first_update(model, positive, noise, **knobs)
    down = 0.003 * down / down.square().mean().sqrt()

    def fall(step):
        return first_loss(model, positive, noise - step, **knobs) - first_loss(model, positive, noise + step, **knobs)

    assert fall(down) > 4 * abs(fall(down.flip(-1, -2)))
    assert abs(cosine(down, first_update(model, positive, noise))) < 0.999


@pytest.mark.parametrize("name", ["SD15", "schnell"])
def test_fp16_neither_overflows_nor_underflows(name, knobs):
    model, positive, noise = subject(name)
    # Where two pixels nearly tie for a peak, rounding decides which one gets the gradient.
    noise = seeded("no tie", noise.shape)
    half = model.clone()
    half.set_model_compute_dtype(torch.float16)
    assert cosine(*(first_update(arm, positive, noise, **knobs) for arm in (model, half))) > 0.99


def test_no_chunks_start_token_competes_in_a_long_prompt():
    """On real models that token takes nearly all attention, and would leave no share to any word."""
    text = prompt()[0][0].repeat(1, 2, 1)
    model, reports = guided(narrow_sd15(), "fast", objective="attend_and_excite")
    draw(model, with_groups([[text, {}]], [[2, 3], [77 + 6, 77 + 7]]), steps=1)
    read = model.get_wrappers("sampler_sample", "conform")[0].family.competitors(154)
    assert set(range(154)) - set(read) == {0, 76, 77, 153}
    assert 0.9 < losses(reports[0])[0] < 1 - 1 / 150


def test_the_rivals_excite_the_noun_when_it_comes_before_its_colour():
    [(_, extras)] = ConformTokenGroups.execute(small_clip("sd1"), "the cat is red and the dog is blue", "")[0]
    found = [[prompt()[0][0], extras]]
    nouns, colours = (with_groups(found, groups) for groups in ([[2], [7]], [[4], [9]]))
    update, on_nouns, on_colours = (
        first_update(narrow_sd15(), positive, NOISE, objective="attend_and_excite")
        for positive in (found, nouns, colours)
    )
    assert cosine(update, on_colours) < 0.9 < 0.9999 < cosine(update, on_nouns)


def test_the_node_says_which_rival_ran():
    model, reports = guided(narrow_sd15(), objective="a_star", refinements=0)
    draw(model)
    assert "a_star, paper mode, 2 updates" in reports[0].summary()


def test_the_new_inputs_come_last_and_are_optional():
    inputs = ConformGuidance.GET_SCHEMA().inputs
    assert [(i.id, i.optional) for i in inputs[-3:]] == [
        ("previous_maps", True),
        ("objective", True),
        ("presence", True),
    ]


@pytest.mark.parametrize(("name", "value"), [("objective", "excite"), ("presence", -1), ("presence", float("nan"))])
def test_a_bad_value_is_named(name, value):
    with pytest.raises(ValueError, match=f"{name} is .* Set it to"):
        guided(narrow_sd15(), **{name: value})
