"""The two arms that take no gradient, against their methods written out in full."""

import shutil

import comfy.ldm.modules.attention
import pytest
import torch
from comfyui_conform.nodes.token_groups import ConformTokenGroups
from narrow_sd15 import draw, narrow_sd15, prompt
from safetensors.torch import load
from text_encoders import small_clip

from benchmarks.comparison.arms import ARMS, graph_for, phrase_groups
from benchmarks.comparison.models import Sampling
from benchmarks.comparison.records import Case, Subject
from benchmarks.comparison.servers import STRUCTURE_FILE
from benchmarks.comparison.structure_node import StructureDiffusion
from conform_core.groups import resolve_groups
from harness.random_models import seeded
from harness.server import running_server

CASE = Case(
    "a red square and a blue circle",
    (Subject("a red square", "square", ("red",)), Subject("a blue circle", "circle", ("blue",))),
    "test",
)


def latent_of(server, arm, text=None, steps=1, **sampler):
    graph = graph_for(arm, CASE, range(1), Sampling(None, 512, cfg=3, steps=steps))
    if text:
        graph["positive"]["inputs"]["text"] = text
    graph["sampler"]["inputs"] |= sampler
    graph["pictures"] = {"class_type": "SaveLatent", "inputs": {"samples": ["sampler", 0], "filename_prefix": "arm"}}
    [file] = server.run(graph)["pictures"]["latents"]
    return load(server.get("view", **file).content)["latent_tensor"]


def test_composable_adds_each_phrases_guidance_at_the_full_cfg(server):
    """After one step the latent is the model's prediction, in which the method is linear."""
    unguided = latent_of(server, "plain", cfg=0)
    pulls = [latent_of(server, "plain", subject.phrase) - unguided for subject in CASE.subjects]
    assert torch.allclose(latent_of(server, "composable"), unguided + sum(pulls), atol=1e-4)


def test_every_arm_draws_a_picture_of_its_own(tmp_path):
    (tmp_path / "custom_nodes").mkdir()
    shutil.copy(STRUCTURE_FILE, tmp_path / "custom_nodes")
    with running_server(tmp_path) as server:
        latents = torch.stack([latent_of(server, arm, steps=6).flatten() for arm in ARMS])
    assert torch.pdist(latents).min() > 0.01


@pytest.mark.parametrize("negative_tokens", [77, 154])
def test_structure_is_the_mean_of_one_attention_call_per_value_set(negative_tokens):
    def encode(text, phrases):
        [(_, extras)] = ConformTokenGroups.execute(small_clip("sd1"), text, phrase_groups(text, phrases))[0]
        return [[seeded(text, (1, 77, 768)), extras]]

    phrases = ["a red cat", "a dog"]
    whole, alone = encode("see a red cat and a dog", phrases), [encode(phrase, [phrase])[0] for phrase in phrases]
    value_sets = [whole[0][0].clone() for _ in range(3)]
    value_sets[1][:, 2:5], value_sets[2][:, 6:8] = alone[0][0][:, 1:4], alone[1][0][:, 1:3]
    negative = prompt("negative", None, tokens=negative_tokens)
    model = narrow_sd15()
    patched = draw(StructureDiffusion.execute(model, whole, alone)[0], whole, negative)

    def averaged(layer, args, kwargs, output):
        for row, kind in enumerate(kwargs["transformer_options"]["cond_or_uncond"]):
            if kind == 0:
                outputs = [layer.forward(args[0][row, None], value_sets[0], values) for values in value_sets]
                output[row] = torch.cat(outputs).mean(0)

    blocks = model.model.diffusion_model.modules()
    layers = [block.attn2 for block in blocks if isinstance(block, comfy.ldm.modules.attention.BasicTransformerBlock)]
    hooks = [layer.register_forward_hook(averaged, with_kwargs=True) for layer in layers]
    try:
        expected = draw(model, whole, negative)
    finally:
        for hook in hooks:
            hook.remove()
    assert (patched - expected).norm() < 1e-3 * (expected - draw(model, whole, negative)).norm()


def test_a_phrase_is_found_as_whole_words_and_after_the_one_before():
    text = "panda cat, a cattle grid, a cat and a cat"
    groups = resolve_groups(text, phrase_groups(text, ["a cat", "a cat"])).groups
    assert [[word.start for word in group] for group in groups] == [[26, 28], [36, 38]]
