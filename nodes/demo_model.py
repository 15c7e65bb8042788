"""CONFORM Demo Model."""

from comfy_api.latest import io

from .host.demo_model import load_demo


class ConformDemoModel(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="ConformDemoModel",
            display_name="CONFORM Demo Model",
            category="conform",
            description=(
                "A toy that draws a cat, dog, fox, bear, rabbit or pig, with a cap and a coat in red, green, blue, "
                "yellow, purple or white. Use 512 x 512, 8 steps, CFG 2, euler and simple. "
                "The first run downloads t5-small (240 MB)."
            ),
            outputs=[io.Model.Output(), io.Clip.Output(), io.Vae.Output()],
        )

    @classmethod
    def execute(cls) -> io.NodeOutput:
        return io.NodeOutput(*load_demo())
