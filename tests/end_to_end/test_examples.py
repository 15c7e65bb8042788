"""Example workflows, the workflows saved by earlier releases, help pages and tooltips."""

import itertools
import json
import re

import pytest
from PIL import Image

from harness.host import ROOT
from harness.workflows import EXAMPLES, inputs_of, load_prompt

WORKFLOWS = sorted(EXAMPLES.glob("*.json"))
RELEASED = sorted(ROOT.glob("tests/fixtures/workflows/*/*.json"))
each_example = pytest.mark.parametrize("path", WORKFLOWS, ids=lambda path: path.stem)


@pytest.fixture(scope="module")
def schemas(server):
    return {key: schema for key, schema in server.get("object_info").json().items() if schema["category"] == "conform"}


def nodes_in(path):
    return json.loads(path.read_text(encoding="utf-8"))["nodes"]


@each_example
def test_example_names_the_pack_and_links_its_models(path, schemas):
    project = dict(re.findall(r'^(name|version) = "(.*)"', (ROOT / "pyproject.toml").read_text(), re.MULTILINE))
    ours = {(n["properties"]["cnr_id"], n["properties"]["ver"]) for n in nodes_in(path) if n["type"] in schemas}
    assert ours == {(project["name"], project["version"])}
    for node in nodes_in(path):
        files = [value for value in node.get("widgets_values", ()) if str(value).endswith(".safetensors")]
        assert [model["url"].rpartition("/")[2] for model in node["properties"].get("models", ())] == files


@each_example
def test_example_has_a_thumbnail_and_no_node_over_another(path):
    with Image.open(path.with_suffix(".jpg")) as thumbnail:
        assert min(thumbnail.size) >= 400
    title = 30
    boxes = [(*node["pos"], node["size"][0], node["size"][1] + title) for node in nodes_in(path)]
    for (x, y, width, height), (x2, y2, width2, height2) in itertools.combinations(boxes, 2):
        assert x + width <= x2 or x2 + width2 <= x or y + height <= y2 or y2 + height2 <= y


@each_example
def test_example_runs_or_lacks_only_its_model_files(path, server):
    prompt = load_prompt(path, server)
    if any(node["class_type"] == "ConformDemoModel" for node in prompt.values()):
        outputs = server.run(prompt)
        for key in (key for key, node in prompt.items() if node["class_type"] == "SaveImage"):
            assert server.images(outputs[key])[0].getbbox(), "the picture is black"
    else:
        refusal = server.post("prompt", {"prompt": prompt}).json()["node_errors"]
        errors = [error for node in refusal.values() for error in node["errors"]]
        assert errors
        assert all(str(error["extra_info"]["received_value"]).endswith(".safetensors") for error in errors)


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_released_workflow_keeps_its_meaning(path, server):
    """Each value is saved by position, so an input that is renamed, moved or newly required fails here."""
    prompt = load_prompt(path, server)
    assert prompt == json.loads(path.with_suffix(".api").read_text(encoding="utf-8"))
    lines = []
    outputs = server.run(prompt, lambda kind, data: kind == "text" and lines.append(data))
    assert [line.split(":")[0] for line in lines] == ["Guided red square / blue circle"] * 2
    assert inputs_of(prompt, "ConformTokenGroups")["groups"] == "red square\nblue circle"
    assert sum(len(output.get("images", ())) for output in outputs.values()) == 7


def test_every_input_has_a_tooltip_and_a_line_in_the_help_page(server, schemas):
    assert len(schemas) == 5
    for key, schema in schemas.items():
        help_page = server.get(f"extensions/ComfyUI-CONFORM/docs/{key}.md").text
        for name, (_, options) in (schema["input"].get("required", {}) | schema["input"].get("optional", {})).items():
            assert options["tooltip"], f"{key}.{name}"
            assert f"`{name}`" in help_page, f"Describe {name} in web/docs/{key}.md"
