"""Finding the way around other people's workflows."""

import json

import pytest

from benchmarks.faithfulness.arms import apply_arm, read_arm
from benchmarks.faithfulness.models import workflow_model
from benchmarks.faithfulness.records import BenchmarkError, Case
from benchmarks.faithfulness.workflow import OUTPUT, Workflow
from harness.workflows import EXAMPLES


def graph(**nodes):
    return {key: {"class_type": kind, "inputs": inputs} for key, (kind, inputs) in nodes.items()}


def sampler(latent, positive="control", **more):
    links = {
        "model": ["control", 0],
        "positive": [positive, 1],
        "negative": ["control", 2],
        "latent_image": [latent, 0],
    }
    return "KSampler", links | {"seed": ["number", 0], "cfg": 3} | more


TWO_PASSES = graph(
    gguf=("UnetLoaderGGUF", {"unet_name": "model.gguf"}),
    clip=("CLIPLoader", {"clip_name": "clip.safetensors"}),
    number=("PrimitiveInt", {"value": 5}),
    string=("PrimitiveString", {"value": "my prompt"}),
    good=("CLIPTextEncodeFlux", {"clip": ["clip", 0], "clip_l": "tags", "t5xxl": ["string", 0], "guidance": 3}),
    bad=("CLIPTextEncode", {"clip": ["clip", 0], "text": "blurry"}),
    control=("ApplyInstantID", {"model": ["gguf", 0], "positive": ["good", 0], "negative": ["bad", 0]}),
    empty=("EmptySD3LatentImage", {"width": 1024, "height": 768, "batch_size": 4}),
    first=sampler("empty"),
    larger=("LatentUpscale", {"samples": ["first", 0], "width": 2048, "height": 1536}),
    second=sampler("larger"),
    draft=("VAEDecode", {"samples": ["first", 0]}),
    final=("VAEDecode", {"samples": ["second", 0]}),
    save_draft=("SaveImage", {"images": ["draft", 0]}),
    save=("SaveImage", {"images": ["final", 0]}),
)


def test_the_prompt_seed_size_and_guidance_reach_every_pass_and_nothing_else():
    workflow = Workflow(TWO_PASSES)
    workflow.change({"size": 512})
    job = workflow.drawing("two cats", 7, None)
    apply_arm(read_arm("Fast:strength=0.5"), job, Case("two cats", ()))
    assert job.inputs("good") == {"clip": ["clip", 0], "clip_l": "two cats", "t5xxl": "two cats", "guidance": 3}
    assert (job.inputs("bad")["text"], job.inputs("larger")["width"]) == ("blurry", 2048)
    assert job.inputs("empty") == {"width": 512, "height": 512, "batch_size": 1}
    assert job.inputs(job.inputs("control")["positive"][0])["conditioning"] == ["good", 0]
    for key in "first", "second":
        assert job.inputs(key)["seed"] == 7
        assert job.inputs(job.inputs(key)["model"][0]) == {"model": ["control", 0], "mode": "fast", "strength": 0.5}
    assert job.inputs("control")["model"] == ["gguf", 0]
    assert job.inputs(OUTPUT) == {"images": ["final", 0]}
    assert job.nodes.keys().isdisjoint({"save", "draft", "number", "string"})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ((EXAMPLES / "demo.json").read_text(encoding="utf-8"), r"Export \(API\)"),
        ("[1]", r"Export \(API\)"),
        ("{", "bad JSON"),
        ("{}", "saves no sampled picture"),
        (json.dumps(TWO_PASSES | graph(second=sampler("larger", "bad"))), "has 2 positive prompts"),
        (json.dumps(TWO_PASSES), "has a steps to set"),
    ],
    ids=lambda value: value[:12],
)
def test_a_workflow_that_cannot_be_used_says_why(tmp_path, content, message):
    (path := tmp_path / "mine.json").write_text(content, encoding="utf-8")
    with pytest.raises(BenchmarkError, match=message):
        workflow_model(path, None, {"steps": 4})
