"""Measuring a model: against the layouts read from the host's source, and on models made to mislead it."""

import math

import comfy.supported_models
import pytest
import torch
from comfy.ldm.modules.attention import attention_pytorch
from comfy.patcher_extension import WrappersMP
from comfyui_conform.nodes.host.demo_model import load_demo
from comfyui_conform.nodes.host.families import family_of
from comfyui_conform.nodes.host.families.listener import Listener, Site
from comfyui_conform.nodes.host.measuring import measured
from comfyui_conform.nodes.token_groups import ConformTokenGroups
from disguise import disguised
from family_cases import CASES, tiny_model
from other_models import GROUPS, GUIDED, REFUSED, in_this_host
from torch.utils.flop_counter import FlopCounterMode

from harness.random_models import seeded
from harness.random_transformers import DESIGNS, random_latent, random_prompt, random_transformer
from harness.sampling import guided, sample

FLUX_PROMPT, FLUX_NOISE = random_prompt("flux", GROUPS), random_latent("flux")


class Notebook(Listener):
    def __init__(self, taps):
        super().__init__(taps)
        self.heard = []

    def hear(self, tap, site, call):
        self.heard.append((tap.block, site._replace(first_pixel=site.pixels(call.q.shape[2]).start), call))


def draw(model, positive=FLUX_PROMPT, noise=FLUX_NOISE, negative=None, steps=3, cfg=1):
    return sample(model, positive, negative or positive, noise, steps=steps, cfg=cfg, scheduler="simple")


def listen(model, positive, noise, gradient=False, chosen=slice(None), **options):
    """What the measured taps hear in an ordinary run of one step, and that run's picture."""
    notebooks = []

    def wrapper(executor, guider, sigmas, extra_args, *args):
        inner, model_options = guider.inner_model, extra_args["model_options"]
        family = measured(family_of(inner), inner, guider.conds["positive"], noise, sigmas, model_options, gradient)
        notebooks.append(Notebook(family.taps(inner.diffusion_model)[chosen]))
        model_options["transformer_options"]["optimized_attention_override"] = notebooks[0].attention
        with notebooks[0].listening():
            return executor(guider, sigmas, extra_args, *args)

    model = model.clone()
    model.add_wrapper(WrappersMP.SAMPLER_SAMPLE, wrapper)
    picture = draw(model, positive, noise, steps=1, **options)
    return notebooks[0].heard, picture


def padded(tokens, multiple):
    return tokens + -tokens % multiple


def known_site(case, grid, entry):
    """As the host's source lays each family out."""
    text, options = entry
    tokens, references = text.shape[1], options.get("reference_latents", [])
    if case.design in ("anima", "pixart"):
        return Site(grid, 0, range(len(options["t5xxl_ids"]) if "t5xxl_ids" in options else tokens))
    if case.design in ("flux2", "klein"):
        return Site(grid, max(tokens, 512), range(max(tokens, 512))[-tokens:])  # padded on the left
    if case.design == "z-image":  # the references' captions, the prompt, the references, the picture
        first = 32 * len(references)
        before = sum(padded(math.prod(latent.shape[2:]) // 4, 32) for latent in references)
        return Site(grid, first + padded(tokens, 32) + before, range(first, first + tokens))
    style = 5 * (case is CASES["Flux.1 with style tokens"])
    return Site(grid, style + tokens, range(style, style + tokens))


def known_blocks(network):
    lists = ("joint_blocks", "double_blocks", "single_blocks", "transformer_blocks", "layers", "blocks")
    return [block for name in lists for block in getattr(network, name, ())]


@pytest.mark.parametrize("name", CASES)
def test_the_measured_layout_is_the_known_one_for_each_prompt_and_size(name):
    case = CASES[name]
    model, (rows, columns) = case.model(), DESIGNS[case.design].small_grid
    long = "very " * 30 * ("attention_mask" not in case.extras)  # a mask fixes the length
    for words, grid in (("red cat", (rows, columns)), (f"{long}red cat", (columns + 1, rows))):
        positive = case.prompt(first=words)
        heard, _ = listen(model, positive, case.noise(grid))
        assert [block for block, *_ in heard] == known_blocks(model.model.diffusion_model)
        assert {site for _, site, _ in heard} == {known_site(case, grid, positive[0])}


def test_regional_prompts_each_have_their_own_layout_and_the_negative_is_not_heard():
    [short], [(text, options)] = FLUX_PROMPT, random_prompt("flux", GROUPS, tokens=20)
    positive = [short, [text, options | {"area": (4, 6, 2, 2)}]]
    negative = random_prompt("flux", tokens=9)
    heard, _ = listen(tiny_model("flux"), positive, FLUX_NOISE, chosen=slice(5, 6), negative=negative, cfg=2)
    assert [site for _, site, _ in heard] == [Site((3, 5), 12, range(12)), Site((2, 3), 20, range(20))]


def test_of_a_blocks_calls_the_one_with_the_prompt_is_taken():
    """As NAG does it: first with other keys of the same size."""

    def attend(q, k, v, *args, **options):
        attention_pytorch(q, torch.zeros_like(k), v, *args, **options)
        return attention_pytorch(q, k, v, *args, **options)

    heard, _ = listen(disguised(tiny_model("flux"), attend=attend), FLUX_PROMPT, FLUX_NOISE)
    assert len(heard) == 8
    assert all(call.k.any() for *_, call in heard)


def test_blocks_with_orders_of_their_own_are_each_measured_on_later_runs_too():
    model = disguised(tiny_model("flux"))
    singles = list(model.model.diffusion_model.run.__self__.single_blocks)
    for layer in singles:
        layer.forward = layer.inner.forward
    for tokens in (12, 17):
        heard, _ = listen(model, random_prompt("flux", GROUPS, tokens), FLUX_NOISE)
        expected = [Site((3, 5), 0, range(15, 15 + tokens))] * 2 + [Site((3, 5), tokens, range(tokens))] * 6
        assert [site for _, site, _ in heard] == expected


def test_references_spliced_into_the_prompt_do_not_move_its_words():
    """As Qwen Image 2.1 does it: two tokens of the prompt, other tokens, and then the rest."""
    model = disguised(tiny_model("flux"), lambda text, picture: torch.cat([text[:2], picture, text[2:]]))
    [(_, site, _)], _ = listen(model, FLUX_PROMPT, FLUX_NOISE, chosen=slice(1))
    assert (site.first_pixel, site.text[2], site.text[7]) == (2, 17, 22)


def test_blocks_that_first_run_on_something_else_are_measured_on_later_runs_too():
    """As MOSS-Image does with its references."""
    model = disguised(tiny_model("flux"))

    def run_on_references(network, args, kwargs):
        network.text_tokens = 4
        network.run(torch.zeros_like(args[0])[..., :4], args[1], **kwargs | {"context": torch.zeros(1, 4, 4096)})

    model.model.diffusion_model.register_forward_pre_hook(run_on_references, with_kwargs=True)
    for _ in range(2):
        heard, _ = listen(model, FLUX_PROMPT, FLUX_NOISE)
        assert [site for _, site, _ in heard] == [Site((3, 5), 0, range(15, 27))] * 8


class Backwards(torch.autograd.Function):
    forward = staticmethod(lambda _ctx, x: x.clone())
    backward = staticmethod(lambda _ctx, gradient: gradient.flip(2))


def attention_of_its_own(q, k, v, *_, **__):
    return torch.nn.functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)


MISLEADING = {
    "columns first": ({"order": lambda t, p: torch.cat([t, p.view(4, 4).T.flatten()])}, "row by row"),
    "picture reversed": ({"order": lambda t, p: torch.cat([t, p.flip(0)])}, "row by row"),
    "picture split": ({"order": lambda t, p: torch.cat([p[:8], t, p[8:]])}, "row by row"),
    "prompt reversed": ({"order": lambda t, p: torch.cat([t.flip(0), p])}, "keep their order"),
    "prompt interleaved": ({"order": lambda t, p: torch.cat([t[::2], t[1::2], p])}, "keep their order"),
    "broken gradient": ({"tamper": Backwards.apply}, "gradient does not predict"),
    "no gradient": ({"tamper": torch.Tensor.detach}, "gradient"),
    "no hook": ({"attend": attention_of_its_own}, "through ComfyUI's attention"),
}


@pytest.mark.parametrize("name", MISLEADING)
def test_a_misleading_model_is_refused_by_name_and_left_as_it_was(name):
    changes, reason = MISLEADING[name]
    model, noise = disguised(tiny_model("flux"), **changes), random_latent("flux", (4, 4))
    before = draw(model, noise=noise)
    with pytest.raises(ValueError, match=f"cannot guide this NextMonth model: .*{reason}"):
        draw(guided(model, "fast")[0], noise=noise)
    assert torch.equal(draw(model, noise=noise), before)


def test_a_model_with_a_broken_gradient_can_still_be_steered():
    model, reports = guided(disguised(tiny_model("flux"), tamper=Backwards.apply), "keep_layout")
    draw(model, steps=8)
    assert reports[0].traces[0].steered_steps


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_precision_passes_the_checks(dtype):
    heard, _ = listen(disguised(random_transformer("flux", dtype=dtype)), FLUX_PROMPT, FLUX_NOISE, gradient=True)
    assert {site for _, site, _ in heard} == {Site((3, 5), 0, range(15, 27))}


@pytest.mark.parametrize("name", in_this_host(REFUSED))
def test_the_hosts_unreadable_models_are_refused_by_name(name):
    other = REFUSED[name]
    with pytest.raises(ValueError, match=f"cannot guide this {other.config} model"):
        draw(guided(other.model(), "fast")[0], other.prompt(), other.noise())


def test_video_is_refused_by_name():
    wan = GUIDED["Wan 2.1, one frame"]
    with pytest.raises(ValueError, match="WAN21_T2V model: this latent is video"):
        draw(guided(wan.model(), "fast")[0], wan.prompt(), wan.noise().repeat(1, 1, 3, 1, 1))
    config = comfy.supported_models.SVD_img2vid({"use_temporal_attention": True, "disable_unet_model_creation": True})
    model = config.get_model({})
    model.diffusion_model = torch.nn.Module()
    with pytest.raises(ValueError, match="SVD_img2vid model: it makes video"):
        family_of(model)


def test_measuring_changes_no_picture_and_costs_little_and_that_once():
    model, noise = disguised(tiny_model("flux")), random_latent("flux", (12, 16))

    def counted(run):
        with FlopCounterMode(display=False) as counter:
            return run(), counter.get_total_flops()

    stock, step = counted(lambda: draw(model, noise=noise, steps=1))
    random_state = torch.get_rng_state()
    for most in (2 * step, 0.01 * step):
        (_, picture), cost = counted(lambda: listen(model, FLUX_PROMPT, noise, gradient=True))
        assert torch.equal(picture, stock)
        assert torch.equal(torch.get_rng_state(), random_state)
        assert cost - step < most


def test_the_demo_model_in_disguise_is_guided_as_under_its_own_class():
    model, clip, _ = load_demo()
    positive = ConformTokenGroups.execute(clip, "a cat with a red cap and a dog with a blue coat", "")[0]
    negative = clip.encode_from_tokens_scheduled(clip.tokenize(""))
    noise = seeded("demo", (2, model.model.latent_format.latent_channels, 8, 8))
    arms = [(model, []), guided(model, "auto"), guided(disguised(model), "auto")]
    plain, own, strange = (draw(arm, positive, noise, negative, steps=8, cfg=2) for arm, _ in arms)
    assert (strange - own).norm() < 0.01 * (plain - own).norm()
    assert ["measuring" in reports[0].summary() for _, reports in arms[1:]] == [False, True]
