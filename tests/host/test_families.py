"""Every transformer family, on the host's own classes and tokenizers."""

import comfy.samplers
import comfy.supported_models
import pytest
import torch
import torch.nn.functional as F
from comfyui_conform.conform_core.maps import group_means
from comfyui_conform.nodes.host.families import FAMILIES, family_of
from comfyui_conform.nodes.host.gradient.gradient_pass import Saving, input_scale
from family_cases import CASES, tiny_model
from gradients import Landscape, explore
from torch.overrides import TorchFunctionMode

from harness.random_models import patcher_for
from harness.random_transformers import DESIGNS, FLUX, TINY_FLUX, random_latent, transformer_config
from harness.sampling import first_update, guided, sample

# Paper mode reads these of each tiny model's picture-to-prompt layers.
LAYERS_READ = slice(1, 4)


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


class AttentionSpy(TorchFunctionMode):
    """Sees the queries and keys of a stock pass. When muted, tokens learn nothing of each other."""

    def __init__(self, muted):
        super().__init__()
        self.muted, self.calls = muted, []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if func is not F.scaled_dot_product_attention:
            return result
        self.calls.append((*args[:2], (kwargs or {}).get("attn_mask")))
        return torch.zeros_like(result) if self.muted else result


def stock_attention(model, positive, latent, muted):
    spy = AttentionSpy(muted)

    def stock_pass(landscape, latent):
        spy.calls.clear()
        inner, entry, sigma = landscape.gradient_pass.model, landscape.gradient_pass.entry, landscape.sigma
        comfy.samplers.calc_cond_batch(inner, [[entry]], latent / input_scale(inner, sigma), sigma, landscape.options)

    with spy:
        explore(model, positive, latent, stock_pass)
    return spy.calls


def changed_tokens(before, after, which):
    return [(a[which] != b[which]).any(3).any(1)[0].nonzero().flatten() for a, b in zip(before, after, strict=True)]


def test_maps_are_the_stock_attention_from_each_pixel_to_the_chosen_words(case):
    """A word's keys and a pixel's query are found by changing them, with no help from the code under test."""
    model, positive, latent = case.model(), case.prompt(), case.noise()[:1]
    patch, (rows, columns) = DESIGNS[case.design].patch, DESIGNS[case.design].small_grid
    maps = explore(model, positive, latent, lambda at, x: group_means(at.maps(x), at.guide.score.labels, 2))
    assert maps.shape == (1, 2, rows, columns)

    stock, muted = (stock_attention(model, positive, latent, muted) for muted in (False, True))
    groups = [
        changed_tokens(muted, stock_attention(model, case.prompt(**{group: "green horse"}), latent, True), which=1)
        for group in ("first", "second")
    ]
    for row, column in ((0, 1), (rows - 1, 2)):
        moved = latent.clone()
        moved[..., row * patch, column * patch] += 1
        pixel = changed_tokens(muted, stock_attention(model, positive, moved, True), which=0)
        for group, keys in enumerate(groups):
            shares = [
                (q @ k.mT / q.shape[-1] ** 0.5 + (0 if mask is None else mask)).softmax(-1)[0, :, query, words].mean()
                for (q, k, mask), query, words in zip(stock, pixel, keys, strict=True)
                if len(query) and len(words)
            ]
            assert torch.isclose(maps[0, group, row, column], torch.stack(shares[LAYERS_READ]).mean(), rtol=1e-4)


def test_gradient_agrees_with_finite_differences_however_memory_is_saved(case):
    def visit(landscape, latent):
        gradients = []
        for landscape.gradient_pass.saving in Saving:
            gradients.append(landscape.gradient(latent))
        landscape.gradient_pass.saving = Saving.RECOMPUTE_BLOCKS
        return landscape.finite_difference_error(latent, size=0.003), gradients

    error, (kept, *thrifty) = explore(case.model(), case.prompt(), case.noise(), visit)
    assert error < 0.005
    assert all((gradient - kept).norm() < 1e-3 * kept.norm() for gradient in thrifty)


def test_updates_lower_the_loss_and_strength_0_changes_nothing(case):
    model, positive, noise = case.model(), case.prompt(), case.noise()

    def draw(model):
        return sample(model, positive, positive, noise, steps=3, cfg=1, scheduler="simple")

    stock = draw(model)
    steered, reports = guided(model, "paper", 0.1, refine_at=(0,), refinements=1)
    assert not torch.equal(draw(steered), stock)
    first, second = reports[0].traces[0].losses[:2]
    assert (second < first).all()
    assert not torch.equal(draw(guided(model, "auto")[0]), stock)
    assert torch.equal(draw(guided(steered, "auto", 0)[0]), stock)


def test_on_a_flow_model_the_next_input_is_one_fast_step_down_the_slope():
    case = CASES["Flux.1 dev"]
    positive, noise = case.prompt(), case.noise()

    def slope_at_pure_noise(landscape, latent):
        landscape.sigma = torch.ones(len(latent))
        return landscape.gradient(latent)

    slope = explore(case.model(), positive, noise, slope_at_pure_noise, "fast")
    rms = slope.square().mean((1, 2, 3), keepdim=True).sqrt()
    assert torch.allclose(first_update(case.model(), positive, noise), -0.02 * slope / rms, atol=1e-5)


def test_the_pass_ends_at_the_last_block_read():
    case = CASES["Flux.1 dev"]
    network, ran = case.model().model.diffusion_model, []
    with (
        network.single_blocks[1].register_forward_pre_hook(lambda *_: ran.append(1)),
        network.single_blocks[2].register_forward_pre_hook(lambda *_: ran.append(2)),
    ):
        explore(case.model(), case.prompt(), case.noise(), Landscape.gradient)
    assert ran == [1]


@pytest.mark.parametrize("design", ["sd3.5-medium", "flux", "qwen-image", "lumina2"])
def test_a_latent_with_odd_sides_is_rounded_up_as_the_model_does(design):
    case = next(case for case in CASES.values() if case.design == design)
    maps = explore(tiny_model(design), case.prompt(), random_latent(design, (4, 6))[..., :7, :11], Landscape.maps)
    assert maps.shape[-2:] == (4, 6)


@pytest.mark.parametrize(
    ("design", "first", "end"),
    [("sd3.5-medium", 4, 16), ("flux", 4, 28), ("klein", 2, 12), ("z-image", 5, 20)],
)
def test_blocks_read_at_full_depth(design, first, end):
    depths = {key: DESIGNS[design].full[key] for key in DESIGNS[design].depth_keys}
    config = transformer_config(design, **depths)
    config.set_inference_dtype(torch.float32, None)
    model = config.get_model({}, device=torch.device("meta"))
    family, network = family_of(model), model.diffusion_model
    blocks = family.blocks(network)[-sum(depths.values()) :]
    assert [tap.block for tap in family.taps(network)] == blocks
    assert [tap.block for tap in family.paper_taps(network)] == blocks[first:end]


def test_every_config_name_is_one_of_the_hosts():
    names = {name for family in FAMILIES for name in family.configs} - {"ConformDemo"}
    assert names <= {config.__name__ for config in comfy.supported_models.models}


def test_a_relative_of_flux_is_refused_by_name():
    config = comfy.supported_models.LongCatImage(FLUX | TINY_FLUX | {"guidance_embed": False})
    config.set_inference_dtype(torch.float32, None)
    with pytest.raises(ValueError, match=r"cannot guide LongCatImage models.*Flux\.1"):
        guided(patcher_for(config))
