"""Turns a saved workflow into the prompt that ComfyUI's API takes."""

import json
from pathlib import Path
from typing import Any

from .host import ROOT
from .server import Client, Prompt

EXAMPLES = ROOT / "example_workflows"
MUTED = 2
WIDGET_TYPES = {"INT", "FLOAT", "STRING", "BOOLEAN", "COMBO"}


def widget_names(schema: dict[str, Any]) -> list[str | None]:
    """What each saved widget value is; None for the control that follows a seed."""
    names: list[str | None] = []
    for section, order in schema["input_order"].items():
        for name in order if section != "hidden" else ():
            kind, *options = schema["input"][section][name]
            if isinstance(kind, list) or kind in WIDGET_TYPES:
                names += [name, None] if options and options[0].get("control_after_generate") else [name]
    return names


def load_prompt(path: Path, client: Client) -> Prompt:
    workflow = json.loads(path.read_text(encoding="utf-8"))
    schemas = client.get("object_info").json()
    sources = {link: [str(node), slot] for link, node, slot, *_ in workflow["links"]}
    prompt = {}
    for node in workflow["nodes"]:
        if node["type"] in ("Note", "MarkdownNote") or node["mode"] == MUTED:
            continue
        values = zip(widget_names(schemas[node["type"]]), node.get("widgets_values", ()), strict=False)
        linked = {socket["name"]: sources[socket["link"]] for socket in node["inputs"] if socket.get("link")}
        inputs = {name: value for name, value in values if name} | linked
        prompt[str(node["id"])] = {"class_type": node["type"], "inputs": inputs}
    return prompt


def node_id(prompt: Prompt, class_type: str) -> str:
    (found,) = (key for key, node in prompt.items() if node["class_type"] == class_type)
    return found


def inputs_of(prompt: Prompt, class_type: str) -> dict[str, Any]:
    """The inputs of the one node of this type, to read or change."""
    return prompt[node_id(prompt, class_type)]["inputs"]
