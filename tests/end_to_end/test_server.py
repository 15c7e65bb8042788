"""The pack in a real ComfyUI server, over its HTTP API."""

import copy
import random
import shutil
from contextlib import nullcontext

import pytest

from harness.host import ROOT
from harness.random_checkpoint import write_sd15_checkpoint
from harness.server import JobFailed, running_server
from harness.workflows import EXAMPLES, inputs_of, load_prompt, node_id


@pytest.fixture
def demo(server):
    return load_prompt(EXAMPLES / "demo.json", server)


def picture(server, prompt):
    """The saved picture's pixels, and the lines that the nodes showed."""
    lines = []
    outputs = server.run(prompt, lambda kind, data: kind == "text" and lines.append(data))
    return server.images(outputs[node_id(prompt, "SaveImage")])[0].tobytes(), "\n".join(lines)


def bypassed(prompt):
    """The same workflow with stock nodes in place of the two of the pack."""
    prompt = copy.deepcopy(prompt)
    inputs_of(prompt, "KSampler")["model"] = prompt.pop(node_id(prompt, "ConformGuidance"))["inputs"]["model"]
    encoder = prompt[node_id(prompt, "ConformTokenGroups")]
    encoder.update(class_type="CLIPTextEncode", inputs={name: encoder["inputs"][name] for name in ("clip", "text")})
    return prompt


def test_conform_ksampler_gives_the_picture_of_guidance_and_ksampler(server, demo):
    expected, _ = picture(server, demo)
    guidance = demo.pop(node_id(demo, "ConformGuidance"))["inputs"]
    sampler = demo[node_id(demo, "KSampler")]
    sampler["class_type"] = "ConformKSampler"
    sampler["inputs"].update({name: guidance[name] for name in ("model", "mode", "strength")})
    pixels, said = picture(server, demo)
    assert pixels == expected
    assert said.startswith("Guided ")


def test_a_word_that_is_not_in_the_prompt_is_named_with_the_nearest(server, demo):
    inputs_of(demo, "ConformTokenGroups").update(text="a red rabbit and a blue dog", groups="red rabit\nblue dog")
    with pytest.raises(JobFailed, match=r"rabit.*rabbit"):
        server.run(demo)


def run_mixed_jobs(server, seeds):
    """Good, cancelled and bad ones, and last the same good one, so that ComfyUI's cache ends alike."""
    prompt = load_prompt(EXAMPLES / "demo.json", server)
    for seed in seeds:
        rng = random.Random(seed)
        kind = ["good", "good", "cancelled", "good", "bad"][seed % 5]
        text = "a {} cat and a {} dog".format(*rng.sample(["red", "green", "blue", "white"], 2))
        text += ", flat" * rng.randrange(20)
        inputs_of(prompt, "ConformTokenGroups").update(text=text, groups="pink\ncat" if kind == "bad" else "")
        inputs_of(prompt, "ConformGuidance").update(mode="paper" if kind == "cancelled" else "fast", refinements=200)
        inputs_of(prompt, "EmptyLatentImage").update(width=rng.choice([256, 384]), batch_size=rng.choice([1, 2]))
        inputs_of(prompt, "KSampler").update(seed=seed, steps=10000 if kind == "cancelled" else 2)

        def cancel(event, _data, kind=kind):
            if kind == "cancelled" and event == "conform.view":
                server.post("interrupt", {})

        failure = {"cancelled": "cancelled", "bad": "pink"}.get(kind)
        with pytest.raises(JobFailed, match=failure) if failure else nullcontext():
            server.run(prompt, cancel)
    server.run(load_prompt(EXAMPLES / "demo.json", server))
    server.post("history", {"clear": True})


@pytest.mark.slow
def test_a_job_leaves_under_20_kb_behind(tmp_path):
    jobs, most = 40, 20_000
    (tmp_path / "custom_nodes").mkdir()
    shutil.copy(ROOT / "tests" / "support" / "memory_gauge.py", tmp_path / "custom_nodes")
    with running_server(tmp_path, "--cache-classic") as server:
        run_mixed_jobs(server, range(5))
        server.get("live_bytes")
        run_mixed_jobs(server, range(5, 10))
        before = server.get("live_bytes").json()
        run_mixed_jobs(server, range(10, 10 + jobs))
        after = server.get("live_bytes").json()
        with_a_leak = server.get("live_bytes", leak=str(jobs * most)).json()
    print(f"each job left {(after - before) / jobs:.0f} bytes")
    assert after - before < jobs * most
    assert with_a_leak - after == pytest.approx(jobs * most, rel=0.1), "the gauge is blind"


@pytest.mark.slow
def test_sd15_example_on_a_full_size_checkpoint_against_comfyui_without_the_pack(server, tmp_path):
    checkpoint = server.base / "models" / "checkpoints" / "random.safetensors"
    write_sd15_checkpoint(checkpoint)
    prompt = load_prompt(EXAMPLES / "sd15.json", server)
    inputs_of(prompt, "CheckpointLoaderSimple")["ckpt_name"] = checkpoint.name
    # Small and short, for the test's time.
    inputs_of(prompt, "EmptyLatentImage").update(width=128, height=96)
    inputs_of(prompt, "KSampler").update(steps=2, scheduler="normal")

    guided, said = picture(server, prompt)
    after_guided, _ = picture(server, bypassed(prompt))
    inputs_of(prompt, "ConformGuidance")["strength"] = 0
    strength_0, _ = picture(server, prompt)
    server.post("free", {"unload_models": True, "free_memory": True})
    with running_server(tmp_path, install_pack=False) as bare:
        checkpoint.rename(tmp_path / "models" / "checkpoints" / checkpoint.name)
        stock, _ = picture(bare, bypassed(prompt))
    (tmp_path / "models" / "checkpoints" / checkpoint.name).unlink()

    assert "fast mode" in said
    assert guided != stock
    assert after_guided == stock
    assert strength_0 == stock
