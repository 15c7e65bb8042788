"""The arms that take no gradient, against their methods written out in full."""

import comfy.ldm.modules.attention
import pytest
import torch
from comfyui_conform.nodes.token_groups import ConformTokenGroups
from narrow_sd15 import draw, narrow_sd15, prompt
from safetensors.torch import load
from text_encoders import small_clip

from benchmarks.faithfulness.arms import apply_arm, phrase_groups, read_arm
from benchmarks.faithfulness.custom_nodes.random_nudge import RandomNudge
from benchmarks.faithfulness.custom_nodes.structure import StructureDiffusion
from benchmarks.faithfulness.models import TOY, toy_model
from benchmarks.faithfulness.prompts import load_cases
from benchmarks.faithfulness.workflow import OUTPUT
from conform_core.groups import resolve_groups
from harness.random_models import seeded
from harness.sampling import guided


def test_composable_adds_each_phrases_guidance_at_the_full_cfg(server):
    """After one step the latent is the model's prediction, in which the method is linear."""
    case = load_cases("two-caps", "tune")[0]

    def latent(arm, text=case.text, cfg=3):
        graph = toy_model(TOY, {"steps": 1, "cfg": cfg}).workflow.drawing(text, 0, None)
        apply_arm(read_arm(arm), graph, case)
        graph.add("loader", "ConformDemoModel")
        graph.add(OUTPUT, "SaveLatent", samples=["sampler", 0], filename_prefix="arm")
        [file] = server.run(graph.nodes)[OUTPUT]["latents"]
        return load(server.get("view", **file).content)["latent_tensor"]

    unguided = latent("plain", cfg=0)
    pulls = [latent("plain", subject.phrase) - unguided for subject in case.subjects]
    assert torch.allclose(latent("composable"), unguided + sum(pulls), atol=1e-4)


def test_the_control_first_moves_when_fast_does_and_as_far_but_elsewhere():
    def inputs(model):
        seen, model = [], model.clone()
        model.set_model_sampler_post_cfg_function(lambda args: seen.append(args["input"]) or args["denoised"])
        draw(model, cfg=1)
        return torch.stack(seen).flatten(1)

    fast, plain = guided(narrow_sd15(), "fast")[0], inputs(narrow_sd15())
    real, control = inputs(fast) - plain, inputs(RandomNudge.execute(fast)[0]) - plain
    first = int(real.any(1).nonzero()[0])
    assert not control[:first].any()
    assert float(control[first].norm() / real[first].norm()) == pytest.approx(1, abs=0.1)
    assert abs(torch.cosine_similarity(control[first], real[first], 0)) < 0.15


def test_structure_is_the_mean_of_one_attention_call_per_value_set():
    def encode(text, phrases):
        [(_, extras)] = ConformTokenGroups.execute(small_clip("sd1"), text, phrase_groups(text, phrases))[0]
        return [[seeded(text, (1, 77, 768)), extras]]

    phrases = ["a red cat", "a dog"]
    whole, alone = encode("see a red cat and a dog", phrases), [encode(phrase, [phrase])[0] for phrase in phrases]
    value_sets = [whole[0][0].clone() for _ in range(3)]
    value_sets[1][:, 2:5], value_sets[2][:, 6:8] = alone[0][0][:, 1:4], alone[1][0][:, 1:3]
    negative = prompt("negative", None, tokens=154)
    model = narrow_sd15()
    patched = draw(StructureDiffusion.execute(model, whole, alone)[0], whole, negative, steps=1)

    def averaged(layer, args, kwargs, output):
        for row, kind in enumerate(kwargs["transformer_options"]["cond_or_uncond"]):
            if kind == 0:
                outputs = [layer.forward(args[0][row, None], value_sets[0], values) for values in value_sets]
                output[row] = torch.cat(outputs).mean(0)

    blocks = model.model.diffusion_model.modules()
    layers = [block.attn2 for block in blocks if isinstance(block, comfy.ldm.modules.attention.BasicTransformerBlock)]
    hooks = [layer.register_forward_hook(averaged, with_kwargs=True) for layer in layers]
    try:
        expected = draw(model, whole, negative, steps=1)
    finally:
        for hook in hooks:
            hook.remove()
    assert (patched - expected).norm() < 1e-3 * (expected - draw(model, whole, negative, steps=1)).norm()


def test_a_phrase_is_found_as_whole_words_and_after_the_one_before():
    text = "panda cat, a cattle grid, a cat and a cat"
    groups = resolve_groups(text, phrase_groups(text, ["a cat", "a cat"])).groups
    assert [[word.start for word in group] for group in groups] == [[26, 28], [36, 38]]
