"""Turns a job into two that show its picture, one plain and one guided, and save nothing."""

import copy
from typing import Any

import nodes

from .wiring import GUIDES, Wiring

PREVIEW = "conform_preview"


def final_picture(prompt: dict[str, Any], guide: str) -> list[Any]:
    """The link to the picture made with `guide` that is furthest along; a saved one comes before a preview."""
    classes = {key: nodes.NODE_CLASS_MAPPINGS.get(node["class_type"]) for key, node in prompt.items()}
    outputs = [key for key in prompt if getattr(classes[key], "OUTPUT_NODE", False)]
    wiring = Wiring(prompt, outputs)
    found = []
    for key in outputs:
        for source, slot in wiring.links(key).values():
            steps = wiring.upstream(source)
            is_picture = classes[source] and (slot, "IMAGE") in enumerate(wiring.output_types(source))
            if is_picture and guide in steps and not wiring.is_guide(source):
                found.append(("Preview" not in prompt[key]["class_type"], len(steps), [source, slot]))
    if not found:
        raise ValueError(
            "No picture comes from this node. Undo any bypass, and connect it through a sampler to Save Image."
        )
    return max(found)[-1]


def plain_and_guided(prompt: dict[str, Any], guide: str) -> dict[str, Any]:
    preview = {"class_type": "PreviewImage", "inputs": {"images": final_picture(prompt, guide)}}
    guided: dict[str, Any] = {**prompt, PREVIEW: preview}
    plain = copy.deepcopy(guided)
    for node in plain.values():
        if node["class_type"] in GUIDES:
            node["inputs"]["strength"] = 0
    return {"output": PREVIEW, "plain": plain, "guided": guided}


def is_node(node: Any) -> bool:
    match node:
        case {"class_type": str(), "inputs": dict()}:
            return True
    return False
