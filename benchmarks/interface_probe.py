"""Goes into `custom_nodes` for interface.py: loads the pack with a stopwatch, and silences a node called "silent"."""

import sys
import time
from pathlib import Path

from comfy_api.latest import ComfyExtension, io

import nodes

BASE = Path(__file__).parents[1]


class Probe(ComfyExtension):
    async def on_load(self) -> None:
        start = time.perf_counter()
        await nodes.load_custom_node(str(BASE / "conform"))
        (BASE / "load_seconds").write_text(str(time.perf_counter() - start))

        guidance = vars(sys.modules[nodes.NODE_CLASS_MAPPINGS["ConformGuidance"].__module__])
        announcer = guidance["announcer"]
        guidance["announcer"] = lambda node_id: (lambda _report: None) if node_id == "silent" else announcer(node_id)

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return []


async def comfy_entrypoint() -> Probe:
    return Probe()
