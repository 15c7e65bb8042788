"""Guidance beside other nodes: the gradient stays right, and sampling lowers the loss."""

import comfy.cldm.cldm
import comfy.controlnet
import comfy.hooks
import comfy.ops
import comfy.sd
import pytest
import torch
from comfy.ldm.modules.attention import optimized_attention
from comfy_api.torch_helpers import set_torch_compile_wrapper
from comfy_extras import nodes_easycache, nodes_freelunch, nodes_model_downscale, nodes_pag, nodes_tomesd
from comfyui_conform.conform_core.steering import Steering
from comfyui_conform.nodes.host.gradient.gradient_pass import Saving
from comfyui_conform.nodes.host.sampling import boosting, run
from gradients import Landscape, explore
from narrow_sd15 import NOISE, draw, losses, narrow_sd15, placed, prompt

import nodes
from harness.random_models import fill, random_unet, seeded
from harness.sampling import guided


def lora_weights(model):
    weights = {}
    for name, layer in model.model.diffusion_model.named_modules():
        if name.endswith(("attn2.to_q", "attn1.to_v", "ff.net.2")):
            key = "lora_unet_" + name.replace(".", "_")
            weights[f"{key}.lora_up.weight"] = 0.2 * seeded(f"{key} up", (layer.out_features, 4))
            weights[f"{key}.lora_down.weight"] = 0.2 * seeded(f"{key} down", (4, layer.in_features))
    return weights


def lora(model):
    return comfy.sd.load_lora_for_models(model, None, lora_weights(model), 1.0, 0.0)[0], prompt()


def hook_lora(model):
    hooks = comfy.hooks.create_hook_lora(lora_weights(model), 1.0, 0.0)
    return model, comfy.hooks.set_hooks_for_conditioning(prompt(), hooks)


def controlnet(model):
    layout = {k: v for k, v in model.model.model_config.unet_config.items() if k != "out_channels"}
    with torch.inference_mode():
        network = comfy.cldm.cldm.ControlNet(**layout, hint_channels=3, operations=comfy.ops.manual_cast)
        fill(network)
    control = comfy.controlnet.ControlNet(network, load_device=model.load_device)
    hint = seeded("hint", (1, 128, 128, 3)).sigmoid()
    return model, nodes.ControlNetApplyAdvanced().apply_controlnet(prompt(), prompt(), control, hint, 1, 0, 1)[0]


def replace_attn2(model, replacement):
    model = model.clone()
    for block, numbers in (("input", (1, 2, 4, 5, 7, 8)), ("middle", (0,)), ("output", range(3, 12))):
        for number in numbers:
            model.set_model_attn2_replace(replacement, block, number)
    return model


def image_prompt_adapter(model):
    def attend(q, k, v, options):
        image = seeded("image tokens", (1, 4, q.shape[-1])).to(q).expand(len(q), -1, -1)
        heads = options["n_heads"]
        return optimized_attention(q, k, v, heads) + optimized_attention(q, image, image, heads)

    return replace_attn2(model, attend), prompt()


def compiled(model):
    model = model.clone()
    set_torch_compile_wrapper(model, "eager", keys=["diffusion_model.input_blocks.7.1.transformer_blocks.0"])
    return model, prompt()


def token_merging(model):
    return nodes_tomesd.TomePatchModel.execute(model, 0.3)[0], prompt()


STACKS = {
    "LoRA": lora,
    "hook LoRA": hook_lora,
    "ControlNet": controlnet,
    "attn2 replacement": image_prompt_adapter,
    "PAG": lambda m: (nodes_pag.PerturbedAttentionGuidance.execute(m, 3.0)[0], prompt()),
    "FreeU": lambda m: (nodes_freelunch.FreeU.execute(m, 1.1, 1.2, 0.9, 0.2)[0], prompt()),
    "FreeU V2": lambda m: (nodes_freelunch.FreeU_V2.execute(m, 1.3, 1.4, 0.9, 0.2)[0], prompt()),
    "Deep Shrink": lambda m: (
        nodes_model_downscale.PatchModelAddDownscale.execute(m, 3, 2.0, 0, 0.35, True, "bicubic", "bicubic")[0],
        prompt(),
    ),
    "EasyCache": lambda m: (nodes_easycache.EasyCacheNode.execute(m, 3.0, 0.0, 1.0, False)[0], prompt()),
    "LazyCache": lambda m: (nodes_easycache.LazyCacheNode.execute(m, 3.0, 0.0, 1.0, False)[0], prompt()),
    "torch.compile": compiled,
    "area": lambda m: (m, nodes.ConditioningSetArea().append(prompt(), 96, 64, 32, 8, 1.0)[0]),
}


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize("saving", [Saving.KEEP_ACTIVATIONS, Saving.RECOMPUTE_BLOCKS], ids=lambda t: t.name)
def test_gradient_agrees_with_finite_differences(stack, saving):
    model, positive = STACKS[stack](narrow_sd15())
    assert explore(model, positive, NOISE, Landscape.finite_difference_error, saving=saving) < 0.01


@pytest.mark.parametrize("stack", [*STACKS, "token merging"])
def test_every_update_is_made_and_refinement_lowers_the_loss(stack):
    model, positive = (STACKS | {"token merging": token_merging})[stack](narrow_sd15())
    steered, reports = guided(model, refine_at=(0,), refinements=4)
    before = draw(model, positive, steps=8)

    assert not torch.equal(draw(steered, positive, steps=8), before)
    assert reports[0].updates == 8
    assert losses(reports[0])[4] < losses(reports[0])[0]
    assert torch.equal(draw(model, positive, steps=8), before)


@pytest.mark.parametrize("stack", sorted({*STACKS, "token merging"} - {"attn2 replacement"}))
def test_a_boosts_second_pass_differs_from_the_samplers_in_its_steering_alone(stack, monkeypatch):
    model, positive = (STACKS | {"token merging": token_merging})[stack](narrow_sd15())
    effects, bias = [], Steering.bias
    monkeypatch.setattr(run, "plan", lambda *_: [])
    monkeypatch.setattr(boosting, "boost", lambda effect, _: (effects.append(effect.norm()), 0 * effect)[1])
    for steering in (bias, lambda *args, **_: bias(*args)):  # the second is never contrary
        monkeypatch.setattr(Steering, "bias", steering)
        draw(guided(model, "fast")[0], placed(positive, {"place": ("left",)}, {}), steps=4, cfg=2)
    contrary, alike = effects
    assert alike < 0.01 * contrary


@pytest.mark.parametrize("stack", ["LoRA", "hook LoRA", "ControlNet", "attn2 replacement", "FreeU", "Deep Shrink"])
def test_the_maps_are_those_of_the_patched_model(stack):
    plain = explore(narrow_sd15(), prompt(), NOISE, Landscape.loss)
    assert abs(explore(*STACKS[stack](narrow_sd15()), NOISE, Landscape.loss) - plain) > 1e-4


def test_recomputed_blocks_merge_the_same_random_tokens():
    def gradient(landscape, latent):
        torch.manual_seed(0)
        return landscape.gradient(latent)

    kept, recomputed = (explore(*token_merging(narrow_sd15()), NOISE, gradient, saving=Saving(t)) for t in (0, 1))
    assert (recomputed - kept).norm() < 1e-3 * kept.norm()


def test_inpainting_model():
    model = random_unet("SD15", in_channels=9)
    mask = (seeded("mask", (1, 1, 16, 16)) > 0).float()
    latent = seeded("photo", NOISE.shape)
    assert explore(model, prompt(), NOISE, Landscape.finite_difference_error, latent=latent, noise_mask=mask) < 0.01


def test_the_later_of_two_guidance_nodes_counts():
    first, unheard = guided(narrow_sd15(), "paper")
    assert torch.equal(draw(guided(first, "fast")[0]), draw(guided(narrow_sd15(), "fast")[0]))
    assert torch.equal(draw(guided(first, strength=0)[0]), draw(narrow_sd15()))
    assert not unheard


def test_attention_without_a_gradient_is_refused():
    model = replace_attn2(narrow_sd15(), lambda q, k, v, o: optimized_attention(q, k, v, o["n_heads"]).detach())
    with pytest.raises(RuntimeError, match="use-pytorch-cross-attention"):
        draw(guided(model)[0])


def test_attention_that_mixes_several_prompts_is_refused():
    model = narrow_sd15().clone()
    model.set_model_attn2_patch(lambda q, k, v, _: (q.repeat(2, 1, 1), k.repeat(2, 1, 1), v.repeat(2, 1, 1)))
    model.set_model_attn2_output_patch(lambda out, _: sum(out.chunk(2)) / 2)
    with pytest.raises(RuntimeError, match="Attention Couple"):
        draw(guided(model)[0])


def test_a_wrapper_that_skips_the_model_is_refused():
    model = narrow_sd15().clone()
    model.set_model_unet_function_wrapper(lambda _apply_model, call: call["input"])
    with pytest.raises(RuntimeError, match="Bypass the cache"):
        draw(guided(model)[0])


def test_a_node_that_keeps_putting_its_attention_back_does_not_reach_the_gradient_pass():
    def insist(apply_model, call):
        call["c"]["transformer_options"]["optimized_attention_override"] = without_gradient
        return apply_model(call["input"], call["timestep"], **call["c"])

    def without_gradient(backend, *args, **kwargs):
        return backend(*args, **kwargs).detach()

    model = narrow_sd15().clone()
    model.set_model_unet_function_wrapper(insist)
    assert explore(model, prompt(), NOISE, Landscape.finite_difference_error) < 0.01
