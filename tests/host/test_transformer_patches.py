"""Transformers beside other attention backends, ControlNets and caches."""

import sys

import comfy.cli_args
import comfy.controlnet
import comfy.ops
import pytest
import torch
from comfy.ldm.flux.controlnet import ControlNetFlux
from comfy.ldm.modules.attention import attention_pytorch, wrap_attn
from comfy_extras import nodes_flux
from comfyui_conform.nodes.host.gradient.gradient_pass import Saving
from family_cases import references, tiny_model
from gradients import Landscape, explore
from narrow_sd15 import GROUPS

from harness.random_models import fill, seeded
from harness.random_transformers import random_latent, random_prompt, random_transformer
from harness.sampling import guided, sample

NOISE = random_latent("flux")


def prompt(name="flux", **options):
    [(text, extras)] = random_prompt(name, GROUPS)
    return [[text, extras | options]]


def draw(model, positive, noise=NOISE):
    return sample(model, positive, positive, noise, steps=3, cfg=1, scheduler="simple")


@pytest.fixture
def sage(monkeypatch):
    """Selects a backend that has no gradient, as --use-sage-attention does, and lists its calls."""
    calls = []

    @wrap_attn
    def backend(*args, **kwargs):
        calls.append(torch.is_grad_enabled())
        return attention_pytorch(*args, **kwargs).detach()

    for name, module in list(sys.modules.items()):
        for attribute in ("optimized_attention", "optimized_attention_masked"):
            if name.startswith("comfy.ldm.") and hasattr(module, attribute):
                monkeypatch.setattr(module, attribute, backend)
    return calls


@pytest.mark.parametrize("name", ["sd3.5-medium", "flux", "qwen-image", "z-image", "anima", "pixart"])
def test_a_backend_without_gradients_serves_the_ordinary_steps_only(name, sage):
    model, positive, noise = tiny_model(name), prompt(name), random_latent(name)
    assert explore(model, positive, noise, Landscape.finite_difference_error, saving=Saving.RECOMPUTE_BLOCKS) < 0.005
    assert not sage
    draw(model, positive, noise)
    stock_calls = len(sage)
    draw(guided(model, "paper", refine_at=())[0], positive, noise)  # fast mode's steering takes over some calls
    assert len(sage) == 2 * stock_calls > 0


@pytest.mark.parametrize("saving", [Saving.KEEP_ACTIVATIONS, Saving.RECOMPUTE_BLOCKS], ids=lambda saving: saving.name)
def test_the_gradient_passes_through_a_flux_controlnet(saving, sage):
    model = tiny_model("flux")
    layout = model.model.model_config.unet_config | {"depth_single_blocks": 1}
    with torch.inference_mode():
        network = ControlNetFlux(**layout, operations=comfy.ops.manual_cast).requires_grad_(False)
        fill(network)
    control = comfy.controlnet.ControlNet(network, load_device=model.load_device, extra_conds=["y", "guidance"])
    positive = prompt(control=control.set_cond_hint(seeded("hint", (1, 3, 48, 80)).sigmoid()))
    assert explore(model, positive, NOISE, Landscape.finite_difference_error, saving=saving) < 0.005
    assert not sage  # its attention's part in the gradient is too small for the differences to show
    assert explore(model, positive, NOISE, Landscape.loss) != explore(model, prompt(), NOISE, Landscape.loss)


@pytest.mark.skipif(not hasattr(nodes_flux, "FluxKVCache"), reason="this ComfyUI has no Flux KV Cache")
def test_the_pass_leaves_the_reference_cache_to_the_ordinary_steps():
    model = nodes_flux.FluxKVCache.execute(random_transformer("klein"))[0]
    positive, noise = prompt("klein", **references("klein")), random_latent("klein")
    steered, reports = guided(model, "fast", 1e-6)
    assert torch.allclose(draw(steered, positive, noise), draw(model, positive, noise), atol=1e-4)
    assert reports[0].updates


def test_a_patch_that_rearranges_the_prompt_is_an_error():
    model = tiny_model("flux").clone()
    model.set_model_post_input_patch(lambda inputs: inputs | {"txt": inputs["txt"].flip(1)})
    with pytest.raises(ValueError, match="tokens do not keep their order"):
        draw(guided(model, "fast")[0], prompt())


def test_groups_beyond_the_prompt_do_not_read_the_picture_as_words():
    with pytest.raises(ValueError, match="the model sees only 6"):
        draw(guided(tiny_model("flux"), "fast")[0], random_prompt("flux", GROUPS, tokens=6))


def test_prefetching_and_allocation_plans_pause_for_the_pass_alone(monkeypatch):
    model, seen = tiny_model("flux"), []
    monkeypatch.setattr(comfy.cli_args.args, "disable_comfy_compiler", False, raising=False)

    def prefetch(_network, _args, kwargs):
        kwargs["transformer_options"]["prefetch_dynamic_vbars"] = True

    def look(_block, _args, kwargs):
        seen.append(
            (kwargs["transformer_options"]["prefetch_dynamic_vbars"], comfy.cli_args.args.disable_comfy_compiler)
        )

    network = model.model.diffusion_model
    with (
        network.register_forward_pre_hook(prefetch, with_kwargs=True),
        network.double_blocks[0].register_forward_pre_hook(look, with_kwargs=True),
    ):
        draw(guided(model, "fast")[0], prompt())
    assert sorted(seen) == [(False, True)] * (4 + 1) + [(True, False)] * 3  # measuring, the update, the steps
