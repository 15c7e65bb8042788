"""What a job's graph, in the API's form, says about where guidance goes."""

import hashlib
import json
from collections.abc import Callable, Iterable
from typing import Any

from comfy_execution.graph_utils import is_link

import nodes

GUIDES = ("ConformGuidance", "ConformKSampler")
GROUPS = "ConformTokenGroups"
# Neither a model nor a prompt travels in these. Any other type may be another pack's bundle of them.
PLAIN_TYPES = ("LATENT", "IMAGE", "MASK", "SIGMAS", "STRING", "CLIP", "VAE", "INT", "FLOAT")


def reach(start: Iterable[str], onward: Callable[[str], Iterable[str]]) -> list[str]:
    """`start` and all that can be reached from it, nearest first."""
    found = list(dict.fromkeys(start))
    seen = set(found)
    for key in found:
        fresh = [other for other in dict.fromkeys(onward(key)) if other not in seen]
        found += fresh
        seen.update(fresh)
    return found


class Wiring:
    """Holds only the nodes that `outputs` need."""

    def __init__(self, prompt: dict[str, Any], outputs: Iterable[str]) -> None:
        self.nodes = prompt
        self.nodes = {key: prompt[key] for key in self.upstream(*outputs)}
        self.takers: dict[str, list[tuple[str, int]]] = {key: [] for key in self.nodes}
        for key in self.nodes:
            for source, slot in self.links(key).values():
                self.takers[source].append((key, slot))
        self.recipes: dict[str, str] = {}

    def inputs(self, key: str) -> dict[str, Any]:
        return self.nodes[key].get("inputs", {})

    def links(self, key: str) -> dict[str, Any]:
        return {name: value for name, value in self.inputs(key).items() if is_link(value) and value[0] in self.nodes}

    def upstream(self, *keys: str) -> list[str]:
        return reach(keys, lambda key: (source for source, _ in self.links(key).values()))

    def of_type(self, *class_types: str) -> list[str]:
        return [key for key, node in self.nodes.items() if node["class_type"] in class_types]

    def output_types(self, key: str) -> list[Any]:
        return list(nodes.NODE_CLASS_MAPPINGS[self.nodes[key]["class_type"]].RETURN_TYPES)

    def is_guide(self, key: str) -> bool:
        return self.nodes[key]["class_type"] in GUIDES

    def is_sampler(self, key: str) -> bool:
        return "sampler" in self.nodes[key]["class_type"].lower() and "LATENT" in self.output_types(key)

    def denoise(self, sampler: str) -> Any:
        """Its own setting, or its scheduler's."""
        owner, _ = self.links(sampler).get("sigmas", (sampler, 0))
        return self.inputs(owner).get("denoise")

    def receivers(self, start: str) -> list[str]:
        """The nodes that get a node's model or prompt. A later guide is the last on its way, since it takes over."""

        def onward(key: str) -> list[str]:
            plain = [slot for slot, kind in enumerate(self.output_types(key)) if kind in PLAIN_TYPES]
            takers = [taker for taker, slot in self.takers[key] if slot not in plain]
            return takers if key == start or not self.is_guide(key) else []

        return reach([start], onward)[1:]

    def samplers(self, guide: str) -> list[str]:
        """Those that are known by name and should call this guide."""
        later = [key for key in self.receivers(guide) if not self.is_guide(key)]
        return [key for key in (guide, *later) if self.is_sampler(key)]

    def is_replaced(self, guide: str) -> bool:
        return not self.samplers(guide) and any(map(self.is_guide, self.receivers(guide)))

    def replaced_by(self, guide: str) -> list[str]:
        earlier = [key for key in self.of_type(*GUIDES) if self.is_replaced(key)]
        return reach([guide], lambda later: (key for key in earlier if later in self.receivers(key)))[1:]

    def recipe(self, key: str) -> str:
        """The same for two nodes if ComfyUI's cache would hand one the other's result."""
        if key not in self.recipes:
            self.recipes[key] = ""  # ends a loop, which ComfyUI refuses only when it comes to run it
            sources = {name: [self.recipe(source), slot] for name, (source, slot) in self.links(key).items()}
            parts = [self.nodes[key]["class_type"], self.is_guide(key) and key, self.inputs(key) | sources]
            self.recipes[key] = hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()
        return self.recipes[key]
