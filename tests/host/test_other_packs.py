"""What other packs do to a model or a sampler, each written here from its behaviour."""

from functools import partial
from types import MethodType

import comfy.samplers
import pytest
import torch
from comfy.ldm.modules.attention import optimized_attention
from comfy.patcher_extension import WrappersMP
from comfy_extras.nodes_custom_sampler import DualCFGGuider
from narrow_sd15 import NOISE, draw, prompt
from tiny_unet import tiny_unet

from harness.sampling import first_update, guided


def from_pack(name, function):
    function.__code__ = function.__code__.replace(co_filename=f"ComfyUI/custom_nodes/{name}/nodes.py")
    return function


def wrapped(wrapper):
    model = tiny_unet().clone()
    model.set_model_unet_function_wrapper(wrapper)
    return model


def passing_on(apply_model, call):
    return apply_model(call["input"], call["timestep"], **call["c"])


@torch.inference_mode()
def run(guider, sampler, steps=6):
    sigmas = comfy.samplers.calculate_sigmas(tiny_unet().model.model_sampling, "simple", steps)
    return guider.sample(NOISE, torch.zeros_like(NOISE), sampler, sigmas, seed=0)


def cfg_guider(model, kind=comfy.samplers.CFGGuider):
    guider = kind(model)
    guider.set_conds(prompt(), prompt("negative", None))
    return guider


def test_a_step_skipper_is_shown_the_ordinary_steps_only():
    seen = []

    def step_cache(apply_model, call):
        seen.append(float(call["timestep"][0]))
        return passing_on(apply_model, call)

    draw(wrapped(step_cache))
    plain, seen[:] = seen[:], []
    model, reports = guided(wrapped(step_cache), "fast")
    draw(model)
    assert reports[0].updates
    assert seen == plain


def test_a_model_that_runs_in_tiles_is_left_alone():
    def tiled(apply_model, call):
        return torch.cat([passing_on(apply_model, call | {"input": half}) for half in call["input"].chunk(2, -1)], -1)

    model, reports = guided(wrapped(tiled), "fast")
    assert torch.equal(draw(model), draw(wrapped(tiled)))
    assert reports[0].outcome().reason.code == "pieces"


def test_a_wrapper_without_gradients_is_named():
    def wrapper(apply_model, call):
        with torch.inference_mode():
            return passing_on(apply_model, call)

    with pytest.raises(RuntimeError, match=r"without gradients.*patched by Frugal\.$"):
        draw(guided(wrapped(from_pack("Frugal", wrapper)), "fast")[0])


def test_a_patch_that_mixes_prompts_is_named_before_the_first_step():
    model, steps = tiny_unet().clone(), []
    model.set_model_attn2_patch(from_pack("Couple", lambda *qkv: [t.repeat(2, 1, 1) for t in qkv[:3]]))
    model.set_model_attn2_output_patch(lambda out, _: sum(out.chunk(2)) / 2)
    with pytest.raises(RuntimeError, match=r"several prompts.*patched by Couple\.$"):
        draw(guided(model, "fast")[0], callback=lambda *step: steps.append(step))
    assert not steps


def test_a_reference_picture_is_not_read_and_trying_a_patch_leaves_no_trace():
    def refcn_wrapper(executor, x, *args):
        executor(torch.ones_like(x), *args)
        return executor(x, *args)

    def jitter(apply_model, call):
        return passing_on(apply_model, call) + torch.rand(())

    model = wrapped(from_pack("Reference", jitter))
    model.add_wrapper(WrappersMP.DIFFUSION_MODEL, refcn_wrapper)
    assert torch.allclose(first_update(model, prompt(), NOISE), first_update(tiny_unet(), prompt(), NOISE))
    drawing = wrapped(from_pack("Reference", lambda *call: (torch.rand(()), jitter(*call))[1]))
    assert torch.equal(draw(guided(drawing, "keep_layout")[0], steps=1), draw(drawing, steps=1))


def test_steering_that_cannot_reach_a_replaced_layer_says_so():
    model = tiny_unet().clone()
    for block, number in (("input", 3), ("middle", 0), ("output", 0), ("output", 1)):
        model.set_model_attn2_replace(lambda q, k, v, o: optimized_attention(q, k, v, o["n_heads"]), block, number)
    outcomes = []
    for mode in ("keep_layout", "fast"):
        patched, reports = guided(model, mode)
        draw(patched, steps=6)
        outcomes.append(reports[0].outcome())
    assert outcomes[0].reason.code == "hidden_attention"
    assert outcomes[1].status == "guided"
    assert "No step was steered" in outcomes[1].summary


def test_doubled_tokens_are_guided_only_where_the_model_pairs_them_again():
    [(text, options)] = prompt()
    doubled, pairing = [[text.repeat_interleave(2, 1), options]], tiny_unet().clone()
    pairing.set_model_attn2_patch(lambda q, k, v, _: (q, k[:, ::2], v[:, 1::2]))
    model, reports = guided(tiny_unet(), "fast")
    torch.testing.assert_close(draw(guided(pairing, "fast")[0], doubled, cfg=1), draw(model, cfg=1))
    draw(model, doubled)
    assert reports[1].outcome().reason.code == "doubled_tokens"


class NAGNetwork:
    def forward(self, *args, seen, **kwargs):
        seen.append(torch.is_grad_enabled())
        return type(self).forward(self, *args, **kwargs)


def test_nag_stays_out_of_the_gradient_and_off_the_model_after_a_refusal():
    model, seen = tiny_unet.__wrapped__(), []
    network = model.model.diffusion_model
    network.forward = MethodType(partial(NAGNetwork.forward, seen=seen), network)
    assert not torch.equal(draw(guided(model, "fast")[0]), draw(model))
    assert seen == [False] * 8
    with pytest.raises(ValueError, match="sees only 77"):
        draw(guided(model)[0], prompt(groups=[[2], [90]]))
    assert "forward" not in vars(network)


def test_a_dual_cfg_guider_gets_the_updates_of_an_ordinary_one():
    model, reports = guided(tiny_unet(), "fast")
    draw(model, steps=16, scheduler="simple")  # at CFG 1, the time allows one update only
    negative = prompt("negative", None)
    dual = DualCFGGuider.execute(model, prompt(), negative, negative, 3, 2, "regular")[0]
    run(dual, comfy.samplers.sampler_object("euler"), steps=16)
    assert reports[1].updates == reports[0].updates > 1


def test_a_guider_may_give_two_results():
    class Twofold(comfy.samplers.CFGGuider):
        def predict_noise(self, *args):
            return super().predict_noise(*args), None

    def euler(model, x, sigmas, **options):
        first = lambda *args, **kwargs: model(*args, **kwargs)[0]  # noqa: E731
        return comfy.k_diffusion.sampling.sample_euler(first, x, sigmas, **options)

    model, _ = guided(tiny_unet(), "fast")
    expected = run(cfg_guider(model), comfy.samplers.sampler_object("euler"))
    assert torch.equal(run(cfg_guider(model, Twofold), comfy.samplers.KSAMPLER(euler)), expected)


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (lambda model, x, sigma, options: model(x[..., :8], sigma, **options), "pieces"),
        (lambda model, x, sigma, options: model.inner_model.predict_noise(x, sigma), "not_called"),
    ],
)
def test_a_sampler_that_crops_the_latent_or_goes_round_the_guider_is_not_guided(step, expected):
    model, reports = guided(tiny_unet(), "fast")
    run(
        cfg_guider(model),
        comfy.samplers.KSAMPLER(lambda m, x, sigmas, extra_args, **_: step(m, x, sigmas[:1], extra_args)),
    )
    assert reports[0].outcome().reason.code == expected
