"""The gradient is right in every way in which the host can hold or lend out a weight."""

import json

import comfy.model_management
import comfy.model_patcher
import comfy.ops
import comfy.quant_ops
import comfy.sd
import pytest
import torch
from comfyui_conform.nodes.host.families.weight_formats import why_no_gradient
from comfyui_conform.nodes.host.gradient.gradient_pass import Saving
from comfyui_conform.nodes.host.gradient.layers import transposed
from gradients import Landscape, explore
from narrow_sd15 import GROUPS, NOISE, prompt

from harness.peak_memory import peak_bytes
from harness.random_models import random_unet, seeded
from harness.random_transformers import DESIGNS, random_latent, random_prompt, random_transformer, transformer_config
from harness.sampling import first_update, guided, sample

FLUX_PROMPT, FLUX_NOISE = random_prompt("flux", GROUPS), random_latent("flux")
THRIFTS = [Saving.KEEP_ACTIVATIONS, Saving.RECOMPUTE_BLOCKS]


def subject(name, **options):
    if name in DESIGNS:
        return random_transformer(name, **options), random_prompt(name, GROUPS), random_latent(name)
    return random_unet(name, **options), prompt(), NOISE


def flux_update(model, noise=FLUX_NOISE):
    return first_update(model, FLUX_PROMPT, noise)


def cosine(a, b):
    return float(torch.cosine_similarity(a.flatten(), b.flatten(), dim=0, eps=1e-30))


@pytest.fixture
def borrowed_weights(monkeypatch):
    """Lends out each cast weight in a buffer that is ruined on return, behind autograd's back, as offloading does."""
    cast, lent = comfy.ops.cast_bias_weight, []

    def lend(*args, **kwargs):
        weight, bias, stream = cast(*args, **kwargs)
        lent.append(None)
        return *(None if tensor is None else tensor.clone() for tensor in (weight, bias)), stream

    def take_back(_layer, weight, bias, _stream):
        for tensor in (weight, bias):
            if tensor is not None:
                tensor.untyped_storage().fill_(0x7F)

    def start():
        monkeypatch.setattr(comfy.ops, "cast_bias_weight", lend)
        monkeypatch.setattr(comfy.ops, "uncast_bias_weight", take_back)
        return lent

    return start


@pytest.mark.parametrize(
    "name", ["SD15", "sd3.5-medium", "flux", "radiance", "qwen-image", "z-image", "anima", "pixart"]
)
def test_overwriting_weight_buffers_after_use_leaves_the_gradient_as_it_was(name, borrowed_weights):
    model, positive, noise = subject(name, dtype=torch.bfloat16, compute_dtype=torch.float32)
    resident = explore(model, positive, noise, Landscape.gradient)
    lent = borrowed_weights()
    for saving in THRIFTS:
        assert torch.allclose(explore(model, positive, noise, Landscape.gradient, saving=saving), resident, atol=1e-9)
    assert len(lent) > 50


@pytest.mark.parametrize("name", ["SD15", "sd3.5-medium", "schnell", "lumina2"])
@pytest.mark.parametrize(("dtype", "least"), [(torch.float16, 0.999), (torch.bfloat16, 0.97)])
def test_half_precision_points_the_same_way(name, dtype, least):
    model, positive, noise = subject(name)
    half = model.clone()
    half.set_model_compute_dtype(dtype)
    assert cosine(first_update(model, positive, noise), first_update(half, positive, noise)) > least


@pytest.mark.slow
def test_fp16_does_not_underflow_on_a_1024_px_grid():
    model, noise = random_transformer("flux", depth=1, depth_single_blocks=2), random_latent("flux", (64, 64))
    half = model.clone()
    half.set_model_compute_dtype(torch.float16)
    exact = flux_update(model, noise)
    error = 1 - cosine(exact, flux_update(half, noise))
    unscaled_error = 1 - cosine(-exact, explore(half, FLUX_PROMPT, noise, gradient_at_pure_noise, "fast"))
    assert error < 1e-4 < 1e-3 < unscaled_error


def gradient_at_pure_noise(landscape, latent):
    landscape.sigma = torch.ones(len(latent))
    return landscape.gradient(latent)


def test_fp8_weights_cast_at_each_use():
    model = random_transformer("flux", dtype=torch.float8_e4m3fn, compute_dtype=torch.float32)
    assert explore(model, FLUX_PROMPT, FLUX_NOISE, Landscape.finite_difference_error) < 0.005


def loaded_flux(weights, operations, **changes):
    config = transformer_config("flux", **changes)
    config.set_inference_dtype(torch.float32, None)
    config.custom_operations = operations
    with torch.inference_mode():
        model = config.get_model({})
        model.diffusion_model.load_state_dict(dict(weights))
    return comfy.model_patcher.ModelPatcher(model, torch.device("cpu"), torch.device("cpu"))


WIDE = {"hidden_size": 256, "num_heads": 8}  # the rotated formats work on groups of 256


def quantised_flux(name, full_precision, smoothed=False):
    """A Flux loaded from a quantised checkpoint, and one with the same numbers as ordinary weights."""
    if name not in comfy.quant_ops.QUANT_ALGOS:
        pytest.skip(f"this ComfyUI has no {name}")
    layout = comfy.quant_ops.QUANT_ALGOS[name]["comfy_tensor_layout"]
    plain = random_transformer("flux", **WIDE).model.diffusion_model.state_dict()
    stored = dict(plain)
    for key, weight in plain.items():
        if weight.ndim == 2 and "_blocks" in key:
            layer, tensor = key.removesuffix("weight"), comfy.quant_ops.QuantizedTensor.from_float(weight, layout)
            stored |= tensor.state_dict(key)
            stored[f"{layer}comfy_quant"] = torch.tensor(list(json.dumps({"format": name}).encode()), dtype=torch.uint8)
            plain[key] = tensor.dequantize()
            if smoothed:
                stored[f"{layer}pre_quant_scale"] = scale = seeded(key, weight.shape[1:]).mul(0.3).exp()
                plain[key] = plain[key] * scale
    operations = comfy.ops.mixed_precision_ops({}, torch.float32, full_precision_mm=full_precision)
    return loaded_flux(stored, operations, **WIDE), loaded_flux(plain, None, **WIDE)


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2", "nvfp4", "mxfp8"])
def test_quantised_weights_give_the_gradient_of_their_numbers(name):
    assert cosine(*map(flux_update, quantised_flux(name, full_precision=True))) > 0.9999


@pytest.mark.parametrize(("name", "least"), [("float8_e4m3fn", 0.9), ("int8_tensorwise", 0.99), ("convrot_w4a4", 0.7)])
def test_quantised_arithmetic_points_the_same_way(name, least):
    """These round the activations too, so the forward pass itself differs."""
    assert cosine(*map(flux_update, quantised_flux(name, full_precision=False))) > least


def test_a_scale_on_a_quantised_layers_input_is_part_of_the_gradient():
    if "pre_quant_scale" not in comfy.quant_ops.QUANT_ALGOS["nvfp4"]["parameters"]:
        pytest.skip("this ComfyUI has no input smoothing")
    assert cosine(*map(flux_update, quantised_flux("nvfp4", full_precision=True, smoothed=True))) > 0.9999


def flux_lora(model):
    weights = {}
    for name, layer in model.model.diffusion_model.named_modules():
        if name.endswith(("img_attn.qkv", "img_mlp.2", "linear1")):
            weights[f"diffusion_model.{name}.lora_up.weight"] = 0.2 * seeded(f"{name} up", (layer.out_features, 4))
            weights[f"diffusion_model.{name}.lora_down.weight"] = 0.2 * seeded(f"{name} down", (4, layer.in_features))
    return weights


def merged(model):
    return comfy.sd.load_lora_for_models(model, None, flux_lora(model), 1.0, 0.0)[0]


def bypassed(model):
    return comfy.sd.load_bypass_lora_for_models(model, None, flux_lora(model), 1.0, 0.0)[0]


def applied_at_cast(model):
    """Loaded as on a card with no room, so that each weight is patched whenever it is used."""
    model = merged(model)
    load = model.partially_load
    model.partially_load = lambda device, _room, **options: load(device, 0.1, **options)
    model.clone = lambda: model
    return model


@pytest.mark.parametrize("apply", [bypassed, applied_at_cast])
@pytest.mark.parametrize("saving", THRIFTS, ids=lambda saving: saving.name)
def test_an_unmerged_lora_gives_the_gradient_of_the_merged_one(apply, saving):
    def gradient(model):
        def visit(landscape, latent):
            layer = model.model.diffusion_model.double_blocks[0].img_attn.qkv
            return landscape.gradient(latent), bool(layer.weight_function or "forward" in vars(layer))

        return explore(model, FLUX_PROMPT, FLUX_NOISE, visit, saving=saving)

    (bare, _), (expected, _), (ours, is_unmerged) = (
        gradient(change(random_transformer("flux"))) for change in (lambda model: model, merged, apply)
    )
    assert is_unmerged
    assert cosine(ours, expected) > 0.9999
    assert cosine(ours, bare) < 0.9


class Packed(torch.Tensor):
    """As ComfyUI-GGUF keeps a weight: bytes that only their layer can read, in a subclass that spreads to results."""


class PackedOperations(comfy.ops.manual_cast):
    class Linear(comfy.ops.manual_cast.Linear):
        def pack(self):
            self.patch = 0.05 * seeded("a LoRA", self.weight.shape)
            numbers = (self.weight - self.patch).view(torch.uint8) if self.is_ggml_quantized() else self.weight
            self.weight = torch.nn.Parameter(numbers.as_subclass(Packed), requires_grad=False)

        def is_ggml_quantized(self):
            return self.out_features > 64

        def cast_bias_weight(self, _input):
            return self.weight.as_subclass(torch.Tensor).view(torch.float32) + self.patch, self.bias

        def forward_comfy_cast_weights(self, x):
            if self.is_ggml_quantized():
                return torch.nn.functional.linear(x, *self.cast_bias_weight(x))
            return super().forward_comfy_cast_weights(x).as_subclass(torch.Tensor)


def test_gguf_layers_give_the_gradient_of_their_numbers_in_no_more_memory():
    plain = random_transformer("flux")
    packed = loaded_flux(plain.model.diffusion_model.state_dict(), PackedOperations)
    with torch.inference_mode():
        for layer in packed.model.diffusion_model.modules():
            if isinstance(layer, PackedOperations.Linear):
                layer.pack()

    def visit(landscape, latent):
        held = []
        peak = peak_bytes(lambda: held.append(landscape.gradient(latent)), latent.device)
        return held[0], peak

    (expected, usual), (ours, peak) = (explore(m, FLUX_PROMPT, FLUX_NOISE, visit, "fast") for m in (plain, packed))
    assert why_no_gradient(packed.model.diffusion_model) is None
    assert cosine(ours, expected) > 0.9999
    assert peak < usual + plain.model_size() / 10  # one unpacked weight at a time


def test_a_network_that_nunchaku_runs_whole_is_refused_by_name():
    model = random_transformer("flux")
    engine = type("Engine", (torch.nn.Module,), {"__module__": "nunchaku.models.transformers.transformer_flux"})()
    model.model.diffusion_model = torch.nn.ModuleDict({"model": engine})
    with pytest.raises(ValueError, match="Nunchaku's weights have no gradient"):
        guided(model)


@pytest.mark.parametrize(("module", "name"), [("nunchaku.models.linear", "Nunchaku"), ("another_pack.ops", "Foreign")])
def test_layers_with_no_gradient_are_named_and_can_still_be_steered(module, name):
    model = random_transformer("flux")
    layer = model.model.diffusion_model.double_blocks[0].img_mlp[0]
    layer.__class__ = type("Foreign", (type(layer),), {"__module__": module})
    assert name in why_no_gradient(model.model.diffusion_model)
    steered, reports = guided(model, "keep_layout")
    sample(steered, FLUX_PROMPT, FLUX_PROMPT, FLUX_NOISE, steps=8, cfg=1, scheduler="simple")
    assert reports[0].traces[0].steered_steps


def test_a_lent_weight_is_given_back_when_memory_runs_out_on_the_way_back(monkeypatch):
    returned, layer = [], comfy.ops.manual_cast.Linear(2, 3)
    monkeypatch.setattr(comfy.ops, "uncast_bias_weight", lambda layer, *_: returned.append(layer))
    with pytest.raises(RuntimeError, match="allocate"):
        transposed(layer, torch.zeros(1, 1, 3).expand(2**30, 2**28, 3), None)
    assert returned == [layer]
