"""The node that encodes a prompt and says which of its words belong together."""

from typing import Any

from comfy_api.latest import io

from ..conform_core.groups import resolve_groups
from .host.text.attach_groups import attach_groups


class ConformTokenGroups(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        schema = io.Schema(
            node_id="ConformTokenGroups",
            display_name="CONFORM Token Groups",
            category="conform",
            description="Use it in place of CLIP Text Encode for the positive prompt. It encodes the same way, "
            "and marks each subject with its colours, parts, place and count, so that CONFORM can keep them together.",
            inputs=[
                io.Clip.Input("clip", tooltip="The text encoder, from your checkpoint or LoRA loader."),
                io.String.Input(
                    "text",
                    multiline=True,
                    dynamic_prompts=True,
                    tooltip="Your prompt, as you would write it in CLIP Text Encode.",
                ),
                io.String.Input(
                    "groups",
                    multiline=True,
                    dynamic_prompts=False,
                    default="",
                    placeholder="groups: leave empty for automatic, or one subject a line\n"
                    "mira: silver hair; red dress @left",
                    tooltip="Leave it empty to find the subjects automatically. Or click words below, or write one "
                    "subject a line: red backpack. Parts follow their owner: mira: silver hair; red dress. "
                    "* lamp is the lamp with whatever describes it. @left, @right, @top, @bottom and @centre give a "
                    "place, and @3 a count. red#2 is the prompt's second red, and red|blue is whichever the prompt "
                    "has. Write none for no groups.",
                ),
                io.Conditioning.Input(
                    "conditioning",
                    optional=True,
                    tooltip="Connect this if another node already encoded the prompt. The groups are added to it, "
                    "so the text here must be the same text.",
                ),
            ],
            outputs=[
                io.Conditioning.Output(tooltip="The prompt with its groups, for the sampler's positive input."),
                io.String.Output(
                    display_name="groups", tooltip="The groups used. Paste them into groups to keep or edit them."
                ),
            ],
        )
        # Tells the editor a linked text again after a cached run. Older hosts do not take it as an argument.
        schema.has_intermediate_output = True
        return schema

    @classmethod
    def execute(cls, clip: Any, text: str, groups: str = "", conditioning: list[Any] | None = None) -> io.NodeOutput:
        if clip is None:
            raise ValueError("The clip input is empty: this checkpoint has no text encoder. Load one with Load CLIP.")
        resolved = resolve_groups(text, groups)
        grouped = attach_groups(clip, text, resolved, conditioning)
        shown = {"text_used": [text], "groups": [resolved.text], "note": [resolved.note]}
        return io.NodeOutput(grouped, resolved.text, ui=shown)
