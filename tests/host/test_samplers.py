"""Every stock sampler must carry an update about as far as Euler does."""

from functools import cache

import comfy.samplers
import pytest
import torch
from comfy.patcher_extension import WrappersMP
from comfy_extras import nodes_custom_sampler as custom
from comfyui_conform.conform_core.guide import per_picture
from tiny_unet import tiny_unet

from harness.random_models import random_conditioning, seeded
from harness.sampling import guided, sample

NOISE = seeded("noise", (1, 4, 8, 8))


def linear_world(executor, x, sigma, *args, **kwargs):
    """Samplers take different paths. So that only their handling of an update differs, each gets the exact
    denoiser for Gaussian data, and the network's real gradient at one fixed latent."""
    if not x.requires_grad:
        return x / (1 + per_picture(sigma, x) ** 2)
    return executor(x - x.detach() + NOISE, torch.ones_like(sigma), *args, **kwargs)


@cache
def world():
    model = tiny_unet().clone()
    model.add_wrapper(WrappersMP.APPLY_MODEL, linear_world)
    return model, random_conditioning(model, "positive", [[2, 3], [6, 7]])


@cache
def shift(sampler):
    model, positive = world()
    steered, _ = guided(model, "fast")
    with_guidance, without = (sample(m, positive, positive, NOISE, steps=20, sampler=sampler) for m in (steered, model))
    return (with_guidance - without).flatten()


@pytest.mark.parametrize("sampler", comfy.samplers.KSampler.SAMPLERS)
def test_shift_is_near_eulers(sampler):
    ours, eulers = shift(sampler), shift("euler")
    projection = ours @ eulers / (eulers @ eulers)
    print(f"{sampler}: {projection:.2f}")
    assert 0.5 < projection < 2


@pytest.mark.parametrize("sampler", ["heun", "seeds_3", "dpm_adaptive", "uni_pc"])
def test_one_update_a_step_however_often_the_model_is_called(sampler):
    model, positive = world()
    steered, reports = guided(model, refinements=0)
    sample(steered, positive, positive, NOISE, steps=10, sampler=sampler, scheduler="sgm_uniform")
    assert reports[0].updates == len(reports[0].traces[0].maps) >= 5


class OtherPacksSampler(comfy.samplers.Sampler):
    """No KSAMPLER: it calls the guider itself, on copies, and sets the guider's CFG as it goes."""

    def sample(self, guider, sigmas, extra_args, callback, noise, *_):
        x = noise * (1 + sigmas[0] ** 2).sqrt()
        for sigma, following in zip(sigmas, sigmas[1:], strict=False):  # noqa: RUF007
            guider.cfg = guider.cfg**0.5
            denoised = guider(x.clone(), sigma[None], extra_args["model_options"], extra_args["seed"])
            x = denoised + (x - denoised) * following / sigma
        return x


class OtherPacksGuider(comfy.samplers.CFGGuider):
    def predict_noise(self, x, timestep, model_options, seed=None):
        return comfy.samplers.calc_cond_batch(self.inner_model, [self.conds["positive"]], x, timestep, model_options)[0]


def other_packs_guider(model, positive):
    guider = OtherPacksGuider(model)
    guider.set_conds(positive, positive)
    return guider


GUIDERS = {
    "cfg": lambda model, positive: custom.CFGGuider.execute(model, positive, positive, 7.5)[0],
    "basic": lambda model, positive: custom.BasicGuider.execute(model, positive)[0],
    "dual": lambda model, positive: custom.DualCFGGuider.execute(model, positive, positive, positive, 3, 2, "regular")[
        0
    ],
    "other pack": other_packs_guider,
}


@pytest.mark.parametrize("guider", GUIDERS)
@pytest.mark.parametrize("sampler", [comfy.samplers.sampler_object("euler"), OtherPacksSampler()])
@torch.inference_mode()
def test_sampler_custom_advanced_is_guided_like_ksampler(guider, sampler):
    model, positive = world()
    steered, _ = guided(model, refinements=1)
    sigmas = custom.BasicScheduler.execute(model, "normal", 4, 1.0)[0]
    noise, latent = custom.Noise_RandomNoise(3), {"samples": torch.zeros_like(NOISE)}

    result = custom.SamplerCustomAdvanced.execute(noise, GUIDERS[guider](steered, positive), sampler, sigmas, latent)

    expected, plain = (sample(m, positive, positive, noise.generate_noise(latent), steps=4) for m in (steered, model))
    assert (result[0]["samples"] - expected).norm() < 0.01 * (expected - plain).norm()
