import numpy as np
import pytest
import torch
from comfyui_conform.conform_core.pictures.lettering import numbered
from comfyui_conform.conform_core.pictures.masks import group_masks
from comfyui_conform.demo.judge import read
from comfyui_conform.demo.scenes import CANVAS, Placed, Thing
from comfyui_conform.nodes.attention_capture import AttentionCapture
from comfyui_conform.nodes.host.demo_model import load_demo
from comfyui_conform.nodes.host.sampling.capture import capture
from family_cases import CASES
from PIL import Image

import nodes
from harness.mask_scores import mask_scores, picture_of
from harness.random_models import UNET_LAYOUTS, random_conditioning, random_unet, seeded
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
    return random_unet("SD15")


@pytest.fixture
def prompt(model):
    return random_conditioning(model, "prompt", GROUPS)


def check_outputs(model, prompt, latent):
    heat_maps, masks = AttentionCapture.execute(model, prompt, {"samples": latent}).args
    zoom = model.model.latent_format.spacial_downscale_ratio
    assert masks.shape == (2 * len(latent), zoom * latent.shape[-2], zoom * latent.shape[-1])
    assert heat_maps.shape == (*masks.shape, 3)
    for output in (heat_maps, masks):
        assert 0 <= output.min() < 0.5 < output.max() <= 1
        assert not torch.equal(output[0], output[1])


@pytest.mark.parametrize("name", UNET_LAYOUTS)
def test_every_unet_gives_maps_and_masks(name):
    model = random_unet(name)
    check_outputs(model, random_conditioning(model, "prompt", GROUPS), LATENT)


@pytest.mark.parametrize("name", CASES)
def test_every_transformer_gives_maps_and_masks(name):
    check_outputs(CASES[name].model(), CASES[name].prompt(), CASES[name].noise())


def test_maps_do_not_depend_on_guidance_or_the_batch_and_use_no_global_randomness(model, prompt):
    state = torch.get_rng_state()
    _, maps = capture(model, prompt, LATENT)
    assert torch.equal(torch.get_rng_state(), state)
    guided_model, reports = guided(model)
    assert torch.equal(capture(guided_model, prompt, LATENT)[1], maps)
    assert not reports
    torch.testing.assert_close(capture(model, prompt, LATENT[1:])[1], maps[1:])
    assert not torch.allclose(maps[0], maps[1], rtol=1e-3)


def test_regional_and_timed_prompts_are_read_over_the_whole_picture(model, prompt):
    [area] = nodes.ConditioningSetArea().append(prompt, 64, 64, 0, 0, 1.0)
    [timed] = nodes.ConditioningSetTimestepRange().set_range(random_conditioning(model, "other", [[4]]), 0, 0.1)
    labels, maps = capture(model, area + random_conditioning(model, "no groups") + timed, LATENT)
    assert labels == ["group 1", "group 2", "group 1"]
    assert torch.equal(maps[:, :2], capture(model, prompt, LATENT)[1])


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


def test_masks_fit_the_demo_models_shapes():
    covered, spilled, overlap = (values.mean() for values in mask_scores(*load_demo(), count=12).values())
    assert covered > 0.9
    assert spilled < 0.05
    assert overlap > 0.7


def test_the_inpainting_example_repaints_one_shape_of_a_loaded_picture(server):
    square, circle = Placed(Thing("red", "square"), 1, 1), Placed(Thing("blue", "circle"), 9, 8)
    Image.fromarray(picture_of([square, circle]).mul(255).byte().numpy()).save(server.base / "input" / "shapes.png")
    prompt = load_prompt(EXAMPLES / "word_mask_to_inpainting.json", server)
    first_sampler, _ = inputs_of(prompt, "AttentionCapture")["latent"]
    vae = [node_id(prompt, "ConformDemoModel"), 2]
    prompt["photo"] = {"class_type": "LoadImage", "inputs": {"image": "shapes.png"}}
    prompt[first_sampler] = {"class_type": "VAEEncode", "inputs": {"pixels": ["photo", 0], "vae": vae}}

    [after] = server.images(server.run(prompt)[node_id(prompt, "SaveImage")])
    found = read(np.array(after.resize((CANVAS, CANVAS))) / 255)
    assert square.thing in found
    assert circle.thing not in found
