"""Structure Diffusion as a node, for the benchmark only. It stands alone, in a server's custom_nodes."""

from typing import Any

import torch
from comfy_api.latest import io
from torch import Tensor

SCENE_KEY = "conform_scene"


def value_change(prompt: list[Any], phrases: list[Any]) -> Tensor:
    """The mean of the prompt and its copies, each with one phrase as encoded alone, less the prompt.

    Attention is linear in its values, so one call with this mean equals the method's mean over calls.
    """
    [(whole, extras)] = prompt
    change = torch.zeros_like(whole)
    for group, (alone, own) in zip(extras[SCENE_KEY].subjects, phrases, strict=True):
        there, here = list(group.words), list(own[SCENE_KEY].subjects[0].words)
        if len(there) != len(here):
            raise ValueError(f'"{group.label}" has other tokens alone than in the prompt. Put spaces around it.')
        change[:, there] = alone[:, here] - whole[:, there]
    return change / (len(phrases) + 1)


class StructureDiffusion(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="BenchmarkStructureDiffusion",
            category="benchmark",
            inputs=[
                io.Model.Input("model", tooltip="A UNet."),
                io.Conditioning.Input("prompt", tooltip="From CONFORM Token Groups, with a group for each phrase."),
                io.Conditioning.Input("phrases", tooltip="Each phrase encoded alone as one group, combined in order."),
            ],
            outputs=[io.Model.Output()],
        )

    @classmethod
    def execute(cls, model: Any, prompt: list[Any], phrases: list[Any]) -> io.NodeOutput:
        if not hasattr(model.model.diffusion_model, "middle_block"):
            raise ValueError("Structure Diffusion is defined for UNets only. Leave out that arm")
        change = value_change(prompt, phrases)

        def patch(queries: Tensor, keys: Tensor, values: Tensor, options: dict[str, Any]) -> tuple[Tensor, ...]:
            kinds = options["cond_or_uncond"]
            parts = list(values.chunk(len(kinds)))
            for index in (index for index, kind in enumerate(kinds) if kind == 0):
                # The host repeats a prompt to match a longer negative one.
                parts[index] = parts[index] + change.to(values).repeat(1, values.shape[1] // change.shape[1], 1)
            return queries, keys, torch.cat(parts)

        model = model.clone()
        model.set_model_attn2_patch(patch)
        return io.NodeOutput(model)


NODE_CLASS_MAPPINGS = {"BenchmarkStructureDiffusion": StructureDiffusion}
