import numpy as np
import pytest
import torch
from comfyui_conform.conform_core.pictures.lettering import numbered
from comfyui_conform.conform_core.pictures.masks import group_masks
from comfyui_conform.demo import rows, world
from comfyui_conform.demo.judge import judge
from comfyui_conform.nodes.attention_capture import AttentionCapture
from comfyui_conform.nodes.host.demo_model import load_demo, load_vae
from comfyui_conform.nodes.host.sampling.capture import capture
from comfyui_conform.nodes.token_groups import ConformTokenGroups
from family_cases import CASES
from PIL import Image
from tiny_unet import tiny_unet

import nodes
from benchmarks.mask_scores import mask_scores
from harness.random_models import random_conditioning, seeded, with_groups
from harness.sampling import guided
from harness.workflows import EXAMPLES, inputs_of, load_prompt, node_id

GROUPS = [[2, 3], [6]]
LATENT = seeded("picture", (2, 4, 16, 24))


@pytest.fixture(autouse=True)
def as_in_the_server():
    with torch.inference_mode():
        yield


@pytest.fixture(scope="module")
def model():
    return tiny_unet()


@pytest.fixture
def prompt(model):
    return random_conditioning(model, "prompt", GROUPS)


def check_maps_follow_words_and_pictures(model, prompt, latent):
    """Noise, a constant or another word's map would each fail one of these."""
    first, second = (subject.words for subject in prompt[0][1]["conform_scene"].subjects)
    maps = capture(model, with_groups(prompt, [first, second]), latent).maps
    turned = capture(model, with_groups(prompt, [second, first]), latent.flip(0)).maps
    torch.testing.assert_close(turned.flip(0, 1), maps, rtol=2e-3, atol=0)
    assert not torch.allclose(maps[:, 0], maps[:, 1], rtol=0.01, atol=0)
    assert not torch.allclose(maps[0], maps[1], rtol=0.01, atol=0)
    assert maps.shape[-2] * latent.shape[-1] == maps.shape[-1] * latent.shape[-2]


def test_a_unets_maps_follow_the_words_and_the_pictures(model, prompt):
    check_maps_follow_words_and_pictures(model, prompt, LATENT)


@pytest.mark.parametrize("name", ["SD3", "Flux.1 Kontext", "Flux.2", "Qwen-Image", "Z-Image", "PixArt"])
def test_a_transformers_maps_follow_the_words_and_the_pictures(name):
    check_maps_follow_words_and_pictures(CASES[name].model(), CASES[name].prompt(), CASES[name].noise())


def test_maps_do_not_depend_on_guidance_or_the_batch_and_use_no_global_randomness(model, prompt):
    state = torch.get_rng_state()
    maps = capture(model, prompt, LATENT).maps
    assert torch.equal(torch.get_rng_state(), state)
    guided_model, reports = guided(model)
    assert torch.equal(capture(guided_model, prompt, LATENT).maps, maps)
    assert not reports
    torch.testing.assert_close(capture(model, prompt, LATENT[1:]).maps, maps[1:])
    assert not torch.allclose(maps[0], maps[1], rtol=1e-3)


def test_regional_and_timed_prompts_are_read_over_the_whole_picture(model, prompt):
    [area] = nodes.ConditioningSetArea().append(prompt, 64, 64, 0, 0, 1.0)
    [timed] = nodes.ConditioningSetTimestepRange().set_range(random_conditioning(model, "other", [[4]]), 0, 0.1)
    subjects, maps, _ = capture(model, area + random_conditioning(model, "no groups") + timed, LATENT)
    assert [subject.label for subject in subjects] == ["group 1", "group 2", "group 1"]
    assert torch.equal(maps[:, :2], capture(model, prompt, LATENT).maps)


def test_heat_maps_are_labelled_and_drawn_over_the_image(model, prompt):
    image = torch.zeros(2, 200, 300, 4)
    dark, masks = AttentionCapture.execute(model, prompt, {"samples": LATENT}, image).args
    image[1] = 1
    light, _ = AttentionCapture.execute(model, prompt, {"samples": LATENT}, image).args
    assert masks.shape == (4, 200, 300)
    assert [bool((b - a)[100:].min() > 0.3) for a, b in zip(dark, light, strict=True)] == [False, False, True, True]
    # Over a black image only the lettering can be brighter than the heat's 0.6.
    assert dark[:, :30, :100].amax((1, 2, 3)).min() > 0.8 > dark[:, 30:].max()
    assert [numbered(0, "café  crème 🐱"), numbered(1, "红色")] == ["1  cafe creme", "2"]


@pytest.mark.parametrize(
    ("groups", "latent", "image", "says"),
    [
        (None, LATENT, None, "CONFORM Token Groups"),
        ([], LATENT, None, "at least one word"),
        (GROUPS, 0 * LATENT, None, "latent is empty"),
        (GROUPS, LATENT[:, :3], None, "3 channels, and this model takes 4"),
        (GROUPS, torch.ones(1, 4, 2, 8, 8), None, "video"),
        (GROUPS, LATENT * torch.nan, None, "not finite"),
        (GROUPS, LATENT, torch.ones(3, 64, 64, 3), "2 pictures, and the image holds 3"),
    ],
)
def test_bad_input_is_named(model, groups, latent, image, says):
    with pytest.raises(ValueError, match=says):
        AttentionCapture.execute(model, random_conditioning(model, "prompt", groups), {"samples": latent}, image)


def test_masks_lose_specks_and_holes_but_leave_room_for_another_group():
    maps = torch.zeros(1, 2, 32, 32)
    maps[0, 0, 2:14, 2:14] = maps[0, 0, 18:30, 2:14] = maps[0, 1, 22:26, 6:10] = 1
    maps[0, 0, 6:10, 6:10] = maps[0, 0, 22:26, 6:10] = 0
    maps[0, 0, 6:10, 22:26] = 0.6
    [[coat, shirt]] = group_masks(maps, (32, 32))
    hole, speck, inside = (8, 8), (8, 24), (24, 8)
    assert [round(float(coat[place]), 3) for place in (hole, speck, inside)] == [1, 0, 0]
    assert shirt[inside] > 0.99
    assert (coat + shirt).max() < 1.001


@pytest.fixture(scope="module")
def demo():
    return load_demo()[:2]


def test_masks_fit_the_demo_models_animals_and_their_caps(demo):
    scores = mask_scores(*demo, rows.requests("two-caps", "report")[:8])
    assert scores["animal's IoU"] > 0.75
    assert scores["other animal covered"] < 0.05
    assert scores["cap's IoU"] > 0.35


def test_a_subject_that_is_not_in_the_picture_is_named_and_has_no_mask(demo):
    model, clip = demo
    cat, dog = (
        world.Figure(world.Animal("cat", "red", "green"), 1, 1),
        world.Figure(world.Animal("dog", "blue", "white"), 4, 5),
    )
    latent = {"samples": torch.stack([world.latent_of([cat, dog]), world.latent_of([cat])])}
    prompt = ConformTokenGroups.execute(clip, "a cat and a dog with a blue cap", "cat\ndog: blue cap")[0]
    output = AttentionCapture.execute(model, prompt, latent)
    assert output.ui["not_found"] == ['Not found in picture 2: "dog".', 'Not found in picture 2: "dog: blue cap".']
    assert output[1].flatten(1).any(1).tolist() == [True, True, True, True, False, False]
    assert AttentionCapture.execute(model, prompt, latent, keep_unfound=True)[1][4].any()


def test_a_word_that_is_plainly_there_costs_one_pass(demo):
    model, clip = demo
    cat = world.Figure(world.Animal("cat", "red", "green"), 1, 1)
    prompt, rows_run = ConformTokenGroups.execute(clip, "a cat", "cat")[0], []
    with model.model.diffusion_model.final_layer.register_forward_hook(lambda *call: rows_run.append(len(call[-1]))):
        assert not capture(model, prompt, world.latent_of([cat])[None]).missing.any()
    assert sum(rows_run) == 2  # with the word, and without


def test_the_inpainting_example_repaints_one_animal_of_a_loaded_picture(server):
    cat, dog = (
        world.Figure(world.Animal(*a), *at)
        for a, at in [(("cat", "red", "green"), (1, 1)), (("dog", "blue", "white"), (4, 5))]
    )
    [picture] = load_vae().decode(world.latent_of([cat, dog])[None])
    Image.fromarray(picture.mul(255).round().byte().numpy()).save(server.base / "input" / "animals.png")
    prompt = load_prompt(EXAMPLES / "word_mask_to_inpainting.json", server)
    first_picture, _ = inputs_of(prompt, "VAEEncode")["pixels"]
    prompt[first_picture] = {"class_type": "LoadImage", "inputs": {"image": "animals.png"}}

    [after] = server.images(server.run(prompt)[node_id(prompt, "SaveImage")])
    kept = [judge(np.array(after, np.float32) / 255, world.Request((f.animal,))).success for f in (cat, dog)]
    assert kept == [True, False]
