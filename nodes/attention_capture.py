"""CONFORM Attention Capture."""

from typing import Any

import torch
from comfy_api.latest import io
from torch import Tensor

from ..conform_core.pictures.heat_maps import enlarge, heat_over, stretch
from ..conform_core.pictures.lettering import with_label
from ..conform_core.pictures.masks import group_masks
from .host.sampling.capture import capture, check_latent


class AttentionCapture(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="AttentionCapture",
            display_name="CONFORM Attention Capture",
            category="conform",
            description="Shows where the model sees each group of words in a picture, and makes a mask of each. "
            "It works on any latent, guided or not, and on an encoded photo.",
            inputs=[
                io.Model.Input("model", tooltip="The model that looks at the picture, with or without guidance."),
                io.Conditioning.Input(
                    "conditioning", tooltip="What to look for, from CONFORM Token Groups. One group is enough."
                ),
                io.Latent.Input("latent", tooltip="The picture: a sampler's output, or a photo through VAE Encode."),
                io.Image.Input(
                    "image", optional=True, tooltip="The same picture, decoded, to draw the heat maps over."
                ),
            ],
            outputs=[
                io.Image.Output(display_name="heat maps", tooltip="A labelled heat map per group, picture by picture."),
                io.Mask.Output(display_name="masks", tooltip="A mask per group, in the order of the heat maps."),
            ],
        )

    @classmethod
    def execute(
        cls, model: Any, conditioning: list[Any], latent: dict[str, Any], image: Tensor | None = None
    ) -> io.NodeOutput:
        samples = latent["samples"]
        check_latent(model, samples)
        if image is None:
            zoom = model.get_model_object("latent_format").spacial_downscale_ratio
            image = torch.zeros(len(samples), samples.shape[-2] * zoom, samples.shape[-1] * zoom, 3)
        if len(image) != len(samples):
            raise ValueError(
                f"CONFORM: the latent holds {len(samples)} pictures, and the image holds {len(image)}. "
                "Connect the image that this latent decodes to, or none."
            )
        labels, maps = capture(model, conditioning, samples)
        size = image.shape[1], image.shape[2]
        heat_maps = [
            with_label(heat_over(picture[..., :3].float().cpu(), heat), group, labels[group])
            for picture, heats in zip(image, enlarge(stretch(maps), size), strict=True)
            for group, heat in enumerate(heats)
        ]
        return io.NodeOutput(torch.stack(heat_maps), group_masks(maps, size).flatten(0, 1))
