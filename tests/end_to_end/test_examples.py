"""Example workflows, the workflows saved by earlier releases, help pages and tooltips."""

import itertools
import json
import re
import tomllib

import numpy as np
import pytest
from PIL import Image

from demo.judge import judge
from demo.world import Animal, Request
from harness.host import ROOT
from harness.workflows import EXAMPLES, inputs_of, load_prompt, node_id

WORKFLOWS = sorted(EXAMPLES.glob("*.json"))
RELEASED = sorted(ROOT.glob("tests/fixtures/workflows/*/*.json"))
GUIDES = ("ConformGuidance", "ConformKSampler")
CAPS = Request((Animal("cat", "red"), Animal("dog", "blue")))
each_example = pytest.mark.parametrize("path", WORKFLOWS, ids=lambda path: path.stem)


@pytest.fixture(scope="module")
def schemas(server):
    return {key: schema for key, schema in server.get("object_info").json().items() if schema["category"] == "conform"}


def nodes_in(path):
    return json.loads(path.read_text(encoding="utf-8"))["nodes"]


@each_example
def test_example_names_the_pack_and_links_its_models(path, schemas):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    ours = {(n["properties"]["cnr_id"], n["properties"]["ver"]) for n in nodes_in(path) if n["type"] in schemas}
    assert ours == {(project["name"], project["version"])}
    for node in nodes_in(path):
        files = [value for value in node.get("widgets_values", ()) if str(value).endswith(".safetensors")]
        assert [model["url"].rpartition("/")[2] for model in node["properties"].get("models", ())] == files


@each_example
def test_example_has_a_thumbnail_and_fits_a_laptop_with_no_node_over_another(path):
    with Image.open(path.with_suffix(".jpg")) as thumbnail:
        assert min(thumbnail.size) >= 400
    title = 30
    boxes = [
        (*n["pos"], n["size"][0], n["size"][1] * (not n["flags"].get("collapsed")) + title) for n in nodes_in(path)
    ]
    # A template opens on three quarters of the canvas, and below a zoom of 0.57 ComfyUI draws no text.
    width, height = (max(box[axis] + box[axis + 2] for box in boxes) for axis in (0, 1))
    assert 0.75 * min(1440 / width, 860 / height) > 0.65
    for (x, y, width, height), (x2, y2, width2, height2) in itertools.combinations(boxes, 2):
        assert x + width <= x2 or x2 + width2 <= x or y + height <= y2 or y2 + height2 <= y


@each_example
def test_example_runs_or_lacks_only_its_model_files(path, server):
    prompt = load_prompt(path, server)
    guides = [node["inputs"] for node in prompt.values() if node["class_type"] in GUIDES]
    assert {guide["mode"] for guide in guides} <= {"keep_layout" if path.stem.startswith("keep_") else "auto"}
    if any(node["class_type"] == "ConformDemoModel" for node in prompt.values()):
        job = server.history_of(prompt, lambda _kind, _data: None)
        assert [outcome["status"] for outcome in job["conform"]] == ["guided"] * len(guides)
        for key in (key for key, node in prompt.items() if node["class_type"] == "SaveImage"):
            assert server.images(job["outputs"][key])[0].getbbox(), "the picture is black"
    else:
        refusal = server.post("prompt", {"prompt": prompt}).json()["node_errors"]
        errors = [error for node in refusal.values() for error in node["errors"]]
        assert errors
        assert all(re.search(r"\.safetensors|example\.png", error["details"]) for error in errors)


@pytest.mark.parametrize(
    ("example", "asked"),
    [
        ("demo", CAPS),
        ("keep_my_seed_fix_the_colours", CAPS),
        ("two_characters", Request((Animal("fox", "green", "white"), Animal("bear", "purple", "yellow")))),
        ("placed_subject", Request((Animal("cat"), Animal("dog")), "left")),
    ],
)
def test_guidance_fixes_the_seed_that_a_note_says_it_does(server, example, asked):
    prompt = load_prompt(EXAMPLES / f"{example}.json", server)
    pair = server.post("conform/pair", {"prompt": prompt, "node": node_id(prompt, "ConformGuidance")}).json()
    pictures = [server.images(server.run(pair[arm])[pair["output"]])[0] for arm in ("plain", "guided")]
    assert [judge(np.array(picture, np.float32) / 255, asked).success for picture in pictures] == [False, True]


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_released_workflow_keeps_its_meaning(path, server):
    """Each value is saved by position, so an input that is renamed, moved or newly required fails here."""
    prompt = load_prompt(path, server)
    assert prompt == json.loads(path.with_suffix(".api").read_text(encoding="utf-8"))
    job = server.history_of(prompt, lambda _kind, _data: None)
    subjects = inputs_of(prompt, "ConformTokenGroups")["groups"].splitlines()
    assert [(outcome["status"], outcome["subjects"]) for outcome in job["conform"]] == [("guided", subjects)] * 2
    phrases = sum(1 + subject.count(":") + subject.count(";") for subject in subjects)
    # Two pictures and the figure, then a heat map and a mask for each owner and part.
    assert sum(len(output.get("images", ())) for output in job["outputs"].values()) == 3 + 2 * phrases


def test_the_inpainting_example_changes_nothing_outside_its_mask(server):
    prompt = load_prompt(EXAMPLES / "word_mask_to_inpainting.json", server)
    paste = inputs_of(prompt, "ImageCompositeMasked")
    prompt["before"] = {"class_type": "PreviewImage", "inputs": {"images": paste["destination"]}}
    prompt["mask"] = {"class_type": "MaskPreview", "inputs": {"mask": paste["mask"]}}
    outputs = server.run(prompt)
    keys = "before", node_id(prompt, "SaveImage"), "mask"
    before, after, mask = (np.array(server.images(outputs[key])[0], dtype=int) for key in keys)
    change = abs(after - before)
    assert change[mask == 0].max() <= 1 < change[mask > 250].max()


def test_every_input_has_a_tooltip_and_a_line_in_the_help_page(server, schemas):
    assert len(schemas) == 5
    for key, schema in schemas.items():
        help_page = server.get(f"extensions/ComfyUI-CONFORM/docs/{key}.md").text
        for name, (_, options) in (schema["input"].get("required", {}) | schema["input"].get("optional", {})).items():
            assert options["tooltip"], f"{key}.{name}"
            assert f"`{name}`" in help_page, f"Describe {name} in web/docs/{key}.md"
