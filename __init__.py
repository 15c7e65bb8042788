"""ComfyUI-CONFORM: the entry point that ComfyUI loads."""

from comfy_api.latest import ComfyExtension, io

from .nodes.demo_model import ConformDemoModel
from .nodes.guidance import ConformGuidance
from .nodes.ksampler import ConformKSampler
from .nodes.token_groups import ConformTokenGroups


class Conform(ComfyExtension):
    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [ConformTokenGroups, ConformGuidance, ConformKSampler, ConformDemoModel]


async def comfy_entrypoint() -> Conform:
    return Conform()
