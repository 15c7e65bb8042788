import pytest
import torch
from comfy_extras.nodes_model_advanced import ModelSamplingDiscrete
from comfyui_conform.nodes.host.families import family_of
from comfyui_conform.nodes.host.gradient.gradient_pass import Saving
from gradients import Landscape, explore, layout_terms_agree

from harness.peak_memory import peak_bytes
from harness.random_models import random_conditioning, random_unet, seeded, with_groups

GROUPS = [[2, 3], [6, 7]]


def layout(name):
    if name == "SD20":
        return ModelSamplingDiscrete().patch(random_unet(name), "v_prediction", False)[0]
    return random_unet(name)


@pytest.mark.parametrize("name", ["SD15", "SD20", "SDXL", "SDXLRefiner"])
def test_gradient_agrees_with_finite_differences(name):
    model = layout(name)
    positive, noise = random_conditioning(model, "positive", GROUPS), seeded("noise", (1, 4, 13, 22))
    assert explore(model, positive, noise, Landscape.finite_difference_error) < 0.005
    assert layout_terms_agree(model, positive, noise) == [True, True]


def test_a_group_may_lie_in_any_chunk_of_a_long_prompt():
    model = random_unet("SD15")
    noise, short = seeded("noise", (1, 4, 16, 16)), random_conditioning(model, "positive", GROUPS)
    # Five copies of a chunk share its attention equally, so the same words in later copies give the same loss.
    long = with_groups([[short[0][0].repeat(1, 5, 1), {}]], [[2, 77 + 3], [3 * 77 + 6, 4 * 77 + 7]])
    expected = explore(model, short, noise, Landscape.loss)
    assert explore(model, long, noise, Landscape.loss) == pytest.approx(float(expected), abs=1e-5)


def test_no_pixel_by_pixel_attention_matrix_is_built():
    model = random_unet("SD15")
    noise, heads, pixels = seeded("noise", (1, 4, 64, 64)), 8, 64 * 64

    def peak(landscape, latent):
        return peak_bytes(lambda: landscape.gradient(latent), latent.device)

    assert explore(model, random_conditioning(model, "positive", GROUPS), noise, peak) < heads * pixels**2


@pytest.mark.parametrize("saving", [Saving.RECOMPUTE_BLOCKS, Saving.PICTURE_BY_PICTURE])
def test_saving_memory_leaves_the_gradient_as_it_was(saving):
    model = random_unet("SD15")
    positive, noise = random_conditioning(model, "positive", GROUPS), seeded("noise", (2, 4, 16, 16))
    positive[0][0] = seeded("a prompt per picture", (2, 77, 768))
    plain, thrifty = (explore(model, positive, noise, Landscape.gradient, saving=t) for t in (0, saving))
    assert (thrifty - plain).norm() < 1e-3 * plain.norm()


@pytest.mark.parametrize(("size", "grid"), [((38, 26), (10, 7)), ((13, 22), (4, 6)), ((3, 9), (1, 3))])
def test_grid_is_the_models_own(size, grid):
    model = random_unet("SD15")
    positive = random_conditioning(model, "positive", GROUPS)

    def visit(landscape, latent):
        return landscape.maps(latent).shape, landscape.loss(latent)

    shape, loss = explore(model, positive, seeded("noise", (1, 4, *size)), visit)
    assert shape == (1, 4, *grid)
    assert torch.isfinite(loss)


@pytest.mark.parametrize(("name", "layers"), [("SD15", 5), ("SDXL", 60)])
def test_layers_read_are_those_at_a_quarter_of_the_latent(name, layers):
    model = random_unet(name)
    assert len(family_of(model.model).paper_taps(model.model.diffusion_model)) == layers
    positive = random_conditioning(model, "positive", GROUPS)
    maps = explore(model, positive, seeded("noise", (1, 4, 32, 32)), Landscape.maps)
    assert maps.shape[-2:] == (8, 8)
