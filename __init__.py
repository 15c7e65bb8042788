"""ComfyUI-CONFORM: the entry point that ComfyUI loads."""

from comfy_api.latest import ComfyExtension, io

from .nodes.attention_capture import AttentionCapture
from .nodes.demo_model import ConformDemoModel
from .nodes.guidance import ConformGuidance
from .nodes.host.page.routes import add_routes
from .nodes.ksampler import ConformKSampler
from .nodes.token_groups import ConformTokenGroups

WEB_DIRECTORY = "web"


class Conform(ComfyExtension):
    async def on_load(self) -> None:
        add_routes()

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [ConformTokenGroups, ConformGuidance, ConformKSampler, AttentionCapture, ConformDemoModel]


async def comfy_entrypoint() -> Conform:
    return Conform()
