"""Goes into `custom_nodes` for interface.py: loads the pack with a stopwatch, and times or silences its views."""

import sys
import time
from pathlib import Path
from typing import Any

from aiohttp import web
from comfy_api.latest import ComfyExtension, io
from server import PromptServer

import nodes

state: dict[str, float] = {"load_seconds": 0, "view_seconds": 0, "silence": 0}


@PromptServer.instance.routes.get("/{name:load_seconds|view_seconds|silence}")
async def swap(request: web.Request) -> web.Response:
    name = request.match_info["name"]
    value, state[name] = state[name], int(request.query.get("on", 0))
    return web.json_response(value)


class Sink(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(node_id="Sink", inputs=[io.AnyType.Input("value")], is_output_node=True)

    @classmethod
    def execute(cls, value: Any) -> io.NodeOutput:
        return io.NodeOutput()


class Probe(ComfyExtension):
    async def on_load(self) -> None:
        start = time.perf_counter()
        await nodes.load_custom_node(str(Path(__file__).parents[1] / "conform"))
        state["load_seconds"] = time.perf_counter() - start
        announce = next(vars(module) for name, module in sys.modules.items() if name.endswith(".page.announce"))
        show = announce["show"]

        def timed_show(*arguments: Any) -> None:
            start = time.perf_counter()
            if not state["silence"]:
                show(*arguments)
            state["view_seconds"] += time.perf_counter() - start

        announce["show"] = timed_show

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [Sink]


async def comfy_entrypoint() -> Probe:
    return Probe()
