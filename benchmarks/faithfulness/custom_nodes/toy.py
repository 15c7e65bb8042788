"""Loads any toy that demo/train.py wrote. It stands alone, in a server's custom_nodes."""

import sys
from typing import Any

import folder_paths
from comfy_api.latest import io

import nodes


class Toy(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="BenchmarkToy",
            category="benchmark",
            inputs=[io.Combo.Input("ckpt_name", options=folder_paths.get_filename_list("checkpoints"))],
            outputs=[io.Model.Output(), io.Clip.Output(), io.Vae.Output()],
        )

    @classmethod
    def execute(cls, ckpt_name: str) -> io.NodeOutput:
        pack: Any = sys.modules[nodes.NODE_CLASS_MAPPINGS["ConformDemoModel"].__module__]
        model, clip, vae = pack.load_demo(folder_paths.get_full_path_or_raise("checkpoints", ckpt_name))
        vae.first_stage_model.decode = vae.first_stage_model.art  # not enlarged, which would cost more than it shows
        return io.NodeOutput(model, clip, vae)


NODE_CLASS_MAPPINGS = {"BenchmarkToy": Toy}
