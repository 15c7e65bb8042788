"""Every transformer, with a record or without, on the host's own classes."""

import comfy.samplers
import pytest
import torch
import torch.nn.functional as F
from comfyui_conform.conform_core.roles import summed
from comfyui_conform.nodes.host.gradient.gradient_pass import Saving, input_scale
from family_cases import CASES, tiny_model
from gradients import Landscape, explore, layout_terms_agree
from other_models import GUIDED, in_this_host
from torch.overrides import TorchFunctionMode

from harness.random_transformers import DESIGNS, random_latent, random_prompt, random_transformer
from harness.sampling import guided, sample

EVERY = CASES | in_this_host(GUIDED)
TWINS = ("SD3", "Flux.1 schnell", "Flux.2")  # each has the same blocks as another case
# The last case of each design. The others differ in where their tokens lie, which the maps show.
ONE_OF_EACH = [
    *{case.design: name for name, case in CASES.items() if name not in TWINS}.values(),
    *in_this_host(GUIDED),
]


class AttentionSpy(TorchFunctionMode):
    """Sees the queries and keys of a stock pass. When muted, tokens learn nothing of each other."""

    def __init__(self, muted):
        super().__init__()
        self.muted, self.calls = muted, []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if func is not F.scaled_dot_product_attention:
            return result
        q, k = args[:2]
        self.calls.append((q, k.repeat_interleave(q.shape[1] // k.shape[1], 1), (kwargs or {}).get("attn_mask")))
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
    differences = ((a[which] - b[which]).abs().amax((0, 1, 3)) for a, b in zip(before, after, strict=True))
    return [(difference > 1e-4).nonzero().flatten() for difference in differences]


@pytest.mark.parametrize("name", [name for name in EVERY if name not in TWINS])
def test_maps_are_the_stock_attention_from_each_pixel_to_the_chosen_words(name):
    """A word's keys and a pixel's query are found by changing them, with the real weights at work."""
    case = EVERY[name]
    model, positive, latent, patch = case.model(), case.prompt(), case.noise()[:1], case.patch_size
    rows, columns = (side // patch for side in latent.shape[-2:])

    maps = explore(model, positive, latent, lambda at, x: summed(at.maps(x), at.guide.roles.phrases), "fast")
    assert maps.shape == (1, 2, rows, columns)

    stock, muted = (stock_attention(model, positive, latent, muted) for muted in (False, True))
    groups = [
        changed_tokens(muted, stock_attention(model, case.prompt(**{group: "green horse"}), latent, True), which=1)
        for group in ("first", "second")
    ]
    row, column = rows - 1, 1
    moved = latent.clone()
    moved[..., row * patch, column * patch] += 1
    pixel = changed_tokens(muted, stock_attention(model, positive, moved, True), which=0)
    for group, keys in enumerate(groups):
        shares = []
        for (q, k, mask), query, words in zip(stock, pixel, keys, strict=True):
            if len(query) and len(words):
                scores = q @ k.mT / q.shape[-1] ** 0.5 + (0 if mask is None else mask)
                shares.append(scores[0, :, query].softmax(-1)[..., words].mean())
        assert torch.isclose(maps[0, group, row, column], torch.stack(shares).mean(), rtol=1e-4)


@pytest.mark.parametrize("name", [name for name in EVERY if name not in TWINS])
def test_gradient_agrees_with_finite_differences_however_memory_is_saved(name):
    def visit(landscape, latent):
        gradients = []
        for landscape.gradient_pass.saving in Saving:
            gradients.append(landscape.gradient(latent))
        landscape.gradient_pass.saving = Saving.KEEP_ACTIVATIONS
        return landscape.finite_difference_error(latent, size=0.003), gradients

    case = EVERY[name]
    error, (kept, *thrifty) = explore(case.model(), case.prompt(), case.noise(), visit, "fast")
    assert error < 0.005
    assert all((gradient - kept).norm() < 1e-3 * kept.norm() for gradient in thrifty)


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_places_and_counts_agree_with_finite_differences_on_a_grid_that_is_not_square(name):
    case = EVERY[name]
    assert layout_terms_agree(case.model(), case.prompt(), case.noise()[:1]) == [True, True]


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_a_run_is_updated_and_steered_and_strength_0_changes_nothing(name):
    case = EVERY[name]
    model, positive, noise = case.model(), case.prompt(), case.noise()[:1]

    def draw(model):
        return sample(model, positive, positive, noise, steps=4, cfg=1, scheduler="simple")

    stock = draw(model)
    steered, reports = guided(model, "auto")
    assert not torch.equal(draw(steered), stock)
    assert reports[0].traces[0].losses
    assert reports[0].traces[0].steered_steps
    assert torch.equal(draw(guided(steered, "auto", 0)[0]), stock)


def test_paper_updates_lower_the_loss_of_a_transformer():
    case = CASES["Flux.1 dev"]
    steered, reports = guided(case.model(), "paper", 0.1, refine_at=(0,), refinements=1)
    sample(steered, case.prompt(), case.prompt(), case.noise(), steps=3, cfg=1, scheduler="simple")
    first, second = reports[0].traces[0].losses[:2]
    assert (second < first).all()


def test_the_pass_ends_at_the_last_block_read():
    case = CASES["Flux.1 dev"]
    network, ran = case.model().model.diffusion_model, []

    def visit(landscape, latent):
        with (
            network.single_blocks[1].register_forward_pre_hook(lambda *_: ran.append(1)),
            network.single_blocks[2].register_forward_pre_hook(lambda *_: ran.append(2)),
        ):
            landscape.gradient(latent)

    explore(case.model(), case.prompt(), case.noise(), visit)
    assert ran == [1]


@pytest.mark.parametrize("design", ["sd3.5-medium", "flux", "qwen-image", "lumina2"])
def test_a_latent_with_odd_sides_is_rounded_up_as_the_model_does(design):
    case = next(case for case in CASES.values() if case.design == design)
    maps = explore(tiny_model(design), case.prompt(), random_latent(design, (4, 6))[..., :7, :11], Landscape.maps)
    assert maps.shape[-2:] == (4, 6)


@pytest.mark.parametrize(("design", "first", "end"), [("sd3", 4, 16), ("chroma", 4, 28)])
def test_blocks_that_paper_mode_reads_at_full_depth(design, first, end):
    depths = {key: DESIGNS[design].full[key] for key in DESIGNS[design].depth_keys}
    model, positive = random_transformer(design, **depths), random_prompt(design, [[2, 3], [6, 7]])
    every, read = (
        explore(
            model, positive, random_latent(design), lambda at, _: [t.block for t in at.gradient_pass.probe.taps], mode
        )
        for mode in ("fast", "paper")
    )
    assert len(every) == sum(depths.values())
    assert read == every[first:end]
