import base64
import json

import pytest
import torch
from comfyui_conform.conform_core.guide import Update
from comfyui_conform.conform_core.pictures.step_figure import CAPTION, CELL, GAP, step_figure
from comfyui_conform.conform_core.report import Report, Trace
from comfyui_conform.nodes.host.page.live_view import view_of

from harness.workflows import EXAMPLES, inputs_of, load_prompt, node_id


def report_of(maps, losses):
    trace = Trace(["café crème", "猫"])
    for step, loss in enumerate(losses):
        trace.add(step, Update(maps, torch.full((len(maps),), loss), maps, torch.zeros(len(maps), dtype=torch.bool)))
    return Report("paper", len(losses), [trace], finished=True)


def test_a_view_is_strict_json_with_maps_row_by_row():
    maps = torch.arange(12.0).view(1, 2, 2, 3)
    view = json.loads(json.dumps(view_of(report_of(maps, [1.0, torch.nan, 0.5])), allow_nan=False))
    [prompt] = view["prompts"]
    assert prompt["curves"] == {"loss, first step": [1.0], "later steps": [None, 0.5]}
    assert (prompt["width"], list(base64.b64decode(prompt["maps"][1]))) == (3, [0, 51, 102, 153, 204, 255])


def test_the_figure_has_a_row_per_group_and_a_column_per_step():
    maps = torch.zeros(2, 2, 4, 4)
    maps[0, 0, :2] = maps[0, 1, 2:] = maps[1, 0, 2:] = maps[1, 1, :2] = 1
    figures = step_figure(report_of(maps, [1.0] * 3), 2)
    cells = figures[:, CAPTION:, -3 * (CELL + GAP) :].unflatten(1, (2, -1)).unflatten(3, (3, -1))
    top_is_hot = cells[:, :, CELL // 8, :, CELL // 2].mean(-1) > 0.9
    assert top_is_hot.tolist() == [[[True] * 3, [False] * 3], [[False] * 3, [True] * 3]]


def run(server, prompt):
    events = []
    server.run(prompt, lambda kind, data: events.append((kind, data)))
    heard = {kind: [data for other, data in events if other == kind] for kind, _ in events}
    return heard | {"recalled": server.get(f"conform/views/{heard['execution_start'][0]['prompt_id']}").json()}


@pytest.fixture
def demo(server):
    return load_prompt(EXAMPLES / "demo.json", server)


def test_maps_and_the_progress_bar_move_during_refinement(server, demo):
    inputs_of(demo, "KSampler").update(seed=6001, steps=5)
    inputs_of(demo, "EmptyLatentImage")["batch_size"] = 2
    inputs_of(demo, "ConformGuidance").update(mode="paper", refine_at="0", refinements=200)
    heard = run(server, demo)
    within_first_step = [event["value"] for event in heard["progress"] if event["value"] < 1]
    assert len(set(within_first_step)) > 1
    assert within_first_step == sorted(within_first_step)
    first, *_, last = heard["conform.view"]
    assert (first["finished"], first["node"]) == (False, node_id(demo, "ConformGuidance"))
    assert first["prompts"][0]["maps"] != last["prompts"][0]["maps"]
    assert len(last["prompts"][0]["curves"]["loss, first step"]) == 201


def test_a_cached_run_gets_the_view_of_its_own_seed(server, demo):
    views = {}
    for seed in (6002, 6003, 6003, 6002):
        inputs_of(demo, "KSampler").update(seed=seed, steps=4)
        heard = run(server, demo)
        if seed not in views:
            views[seed] = heard["conform.view"][-1]["prompts"]
        assert [view["prompts"] for view in heard["recalled"]] == [views[seed]]
    assert views[6002] != views[6003]


def test_twin_nodes_each_get_their_own_view(server, demo):
    inputs_of(demo, "KSampler").update(seed=6004, steps=2)
    run(server, demo)
    demo["twin"] = demo.pop(node_id(demo, "ConformGuidance"))
    inputs_of(demo, "KSampler").update(seed=6005, model=["twin", 0])
    assert {view["node"] for view in run(server, demo)["conform.view"]} == {"twin"}


@pytest.mark.parametrize(
    ("example", "node", "changes", "reason"),
    [
        ("demo", "ConformGuidance", {"strength": 0, "window": 0.61}, "strength is 0"),
        ("demo", "ConformTokenGroups", {"groups": "square"}, "fewer than two groups"),
        ("plain_beside_guided", "ConformKSampler", {"strength": 0, "steps": 2}, "strength is 0"),
        ("plain_beside_guided", "ConformKSampler", {"denoise": 0}, "denoise is 0"),
    ],
)
def test_the_node_says_why_nothing_was_guided(server, example, node, changes, reason):
    prompt = load_prompt(EXAMPLES / f"{example}.json", server)
    inputs_of(prompt, "KSampler")["steps"] = 2
    inputs_of(prompt, node).update(changes)
    heard = run(server, prompt)
    assert [reason in view["summary"] for view in heard["conform.view"] + heard["recalled"]] == [True, True]
