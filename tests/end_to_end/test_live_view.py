"""What the page is sent, and what API users read in the history."""

import base64
import itertools
import json

import pytest
import torch
from comfyui_conform.conform_core.pictures.step_figure import CAPTION, CELL, GAP, step_figure
from comfyui_conform.conform_core.report import Report
from comfyui_conform.conform_core.scene import Phrase, Scene, Subject
from comfyui_conform.conform_core.trace import Trace
from comfyui_conform.nodes.host.page.live_view import view_of

from harness.server import JobFailed
from harness.workflows import EXAMPLES, inputs_of, load_prompt, node_id

SCENE = Scene((Subject(Phrase("café", (0,)), (Phrase("red cap", (1,)),), ("left",)), Subject(Phrase("猫", (2,)))))
unused_seeds = itertools.count(6000)


def report_of(maps, losses):
    """Only the first picture moves."""
    steps = list(range(len(losses)))
    moved = [torch.arange(len(maps)) == 0 for _ in steps]
    losses = [torch.full((len(maps),), loss) for loss in losses]
    trace = Trace(SCENE, losses, [~each for each in moved], moved, steps, maps=dict.fromkeys(steps, maps))
    return Report("paper", len(losses), [trace], finished=True)


def test_a_view_is_strict_json_with_each_pictures_maps_row_by_row():
    maps = torch.arange(36.0).view(2, 3, 2, 3)
    maps[1] *= -1
    [prompt] = json.loads(json.dumps(view_of(report_of(maps, [1.0, torch.nan, 0.5])), allow_nan=False))["prompts"]
    first, second = prompt["pictures"]
    assert first["curves"] == {"loss, first step": [1.0], "later steps": [None, 0.5]}
    assert (prompt["width"], list(base64.b64decode(first["maps"][1]))) == (3, [0, 51, 102, 153, 204, 255])
    assert base64.b64decode(second["maps"][1])[0] == 255
    assert (first["changed"], second["changed"]) == (True, False)
    assert [list(entry.values()) for entry in prompt["legend"]] == [
        [0, "café", False, [0, 0, 0.5, 1]],
        [0, "red cap", True, [0, 0, 0.5, 1]],
        [1, "猫", False, None],
    ]


def test_a_view_does_not_grow_with_the_picture():
    sizes = [len(json.dumps(view_of(report_of(torch.rand(1, 3, side, side), [1.0])))) for side in (32, 128)]
    assert sizes[0] == sizes[1]


def test_the_figure_has_a_row_per_phrase_a_column_per_step_and_marks_the_place():
    maps = torch.zeros(2, 3, 4, 4)
    maps[0, :2, :2] = maps[0, 2, 2:] = maps[1, :2, 2:] = maps[1, 2, :2] = 1
    figures = step_figure(report_of(maps, [1.0] * 3), 2)
    cells = figures[:, CAPTION:, -3 * (CELL + GAP) :].unflatten(1, (3, -1)).unflatten(3, (3, -1))
    top_is_hot = cells[:, :, CELL // 8, :, CELL // 4].mean(-1) > 0.9
    assert top_is_hot.all(-1).tolist() == top_is_hot.any(-1).tolist() == [[True, True, False], [False, False, True]]
    red, _, blue = cells[0, :, CELL // 2, 0, CELL // 2 - 1].T
    assert (blue > red).tolist() == [True, True, False]


def run(server, prompt, cancel=False):
    """The job's events by kind, its `views` from the route, and its `outcomes` from the history."""
    heard = {}

    def listen(kind, data):
        heard.setdefault(kind, []).append(data)
        if cancel and kind == "conform.view":
            server.post("interrupt", {})

    try:
        server.run(prompt, listen)
    except JobFailed as error:
        heard["error"] = str(error)
    job = heard["execution_start"][0]["prompt_id"]
    outcomes = server.get(f"history/{job}").json()[job].get("conform")
    return heard | {"outcomes": outcomes, "views": server.get(f"conform/views/{job}").json()}


def told(heard):
    return [outcome["reason"]["code"] if outcome["reason"] else outcome["status"] for outcome in heard["outcomes"]]


@pytest.fixture
def demo(server):
    prompt = load_prompt(EXAMPLES / "demo.json", server)
    inputs_of(prompt, "KSampler").update(seed=next(unused_seeds), steps=4)
    return prompt


def test_the_progress_bar_moves_during_refinement(server, demo):
    inputs_of(demo, "ConformGuidance").update(mode="paper", refine_at="0", refinements=200)
    inputs_of(demo, "EmptyLatentImage").update(batch_size=32)
    heard = {}

    def stop_at_the_first_view(kind, data):
        if heard.setdefault(kind, data) is data and kind == "conform.view":
            server.post("interrupt", {})

    with pytest.raises(JobFailed, match="cancelled"):
        server.run(demo, stop_at_the_first_view)
    view = heard["conform.view"]
    assert 0 < heard["progress"]["value"] < 1
    assert (view["status"], view["node"]) == ("running", node_id(demo, "ConformGuidance"))
    assert len(view["prompts"][0]["pictures"][0]["curves"]["loss, first step"]) == view["updates"]


def test_a_cached_run_has_the_outcome_and_maps_of_its_own_seed(server, demo):
    one, other = next(unused_seeds), next(unused_seeds)
    maps = {}
    for seed in (one, other, other, one):
        inputs_of(demo, "KSampler")["seed"] = seed
        heard = run(server, demo)
        if seed not in maps:
            maps[seed] = heard["conform.view"][-1]["prompts"]
        assert [view["prompts"] for view in heard["views"]] == [maps[seed]]
        [outcome] = heard["outcomes"]
        assert (outcome["status"], outcome["seed"], outcome["cached"]) == ("guided", seed, "conform.view" not in heard)
    assert maps[one] != maps[other]

    demo["copy"] = demo.pop(node_id(demo, "KSampler"))
    inputs_of(demo, "VAEDecode")["samples"] = ["copy", 0]
    assert [(outcome["status"], outcome["sampler"]) for outcome in run(server, demo)["outcomes"]] == [
        ("guided", "copy")
    ]


def test_twin_nodes_each_get_their_own_view(server, demo):
    run(server, demo)
    demo["twin"] = demo.pop(node_id(demo, "ConformGuidance"))
    inputs_of(demo, "KSampler").update(seed=next(unused_seeds), model=["twin", 0])
    assert {view["node"] for view in run(server, demo)["conform.view"]} == {"twin"}


@pytest.mark.parametrize(
    ("example", "node", "changes", "code"),
    [
        ("demo", "ConformGuidance", {"strength": 0}, "strength_zero"),
        ("demo", "KSampler", {"denoise": 0}, "denoise_zero"),
        ("demo", "KSampler", {"model": ["2", 0]}, "no_guidance"),
        ("demo", "ConformTokenGroups", {"groups": "pink\ncat"}, "stopped"),
        ("custom_sampler", "BasicScheduler", {"denoise": 0}, "denoise_zero"),
        ("plain_beside_guided", "ConformKSampler", {"strength": 0}, "strength_zero"),
        ("plain_beside_guided", "ConformKSampler", {"denoise": 0}, "denoise_zero"),
    ],
)
def test_the_history_says_why_nothing_was_guided_also_from_the_cache(server, example, node, changes, code):
    prompt = load_prompt(EXAMPLES / f"{example}.json", server)
    inputs_of(prompt, node).update(changes)
    assert told(run(server, prompt)) == told(run(server, prompt)) == [code]


def test_a_sampler_that_never_calls_the_pack_says_so(server, demo):
    sampler = demo[node_id(demo, "KSampler")]
    inputs = sampler["inputs"]
    del inputs["denoise"]
    inputs.update(noise_seed=inputs.pop("seed"), add_noise="enable", return_with_leftover_noise="disable")
    inputs.update(start_at_step=9, end_at_step=10)  # past its last step, where it hands the latent on
    sampler["class_type"] = "KSamplerAdvanced"
    assert told(run(server, demo)) == ["not_called"]


def test_a_cancelled_run_is_not_called_guided(server, demo):
    inputs_of(demo, "KSampler")["steps"] = 10000
    inputs_of(demo, "ConformGuidance")["mode"] = "paper"
    assert told(run(server, demo, cancel=True)) == ["stopped"]


@pytest.mark.parametrize("strength", [0, 2])
def test_guidance_before_conform_ksampler_gives_one_line_and_keeps_its_objective(server, demo, strength):
    inputs_of(demo, "ConformGuidance").update(strength=strength, objective="a_star")
    demo[node_id(demo, "KSampler")]["class_type"] = "ConformKSampler"
    inputs_of(demo, "ConformKSampler").update(mode="fast", strength=1)
    heard = run(server, demo)
    [outcome] = heard["outcomes"]
    assert (outcome["status"], outcome["objective"]) == ("guided", "a_star")
    assert outcome["replaces"] == [node_id(demo, "ConformGuidance")]
    assert heard["text"] == [outcome["summary"]]
