"""CONFORM Attention Capture."""

import logging
from collections.abc import Sequence
from typing import Any

import torch
from comfy_api.latest import io
from torch import Tensor

from ..conform_core.pictures.heat_maps import enlarge, heat_over, stretch
from ..conform_core.pictures.lettering import with_label
from ..conform_core.pictures.masks import group_masks
from ..conform_core.scene import Subject
from .host.sampling.capture import capture, check_latent


class AttentionCapture(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="AttentionCapture",
            display_name="CONFORM Attention Capture",
            category="conform",
            description="Shows where the model sees each subject and each of its parts in a picture, and makes a mask "
            "of each. It works on any latent, guided or not, and on an encoded photo.",
            inputs=[
                io.Model.Input("model", tooltip="The model that looks at the picture, with or without guidance."),
                io.Conditioning.Input(
                    "conditioning", tooltip="What to look for, from CONFORM Token Groups. One group is enough."
                ),
                io.Latent.Input("latent", tooltip="The picture: a sampler's output, or a photo through VAE Encode."),
                io.Image.Input(
                    "image", optional=True, tooltip="The same picture, decoded, to draw the heat maps over."
                ),
                io.Boolean.Input(
                    "keep_unfound",
                    default=False,
                    optional=True,
                    tooltip="A word that is not found in the picture gets an empty mask. Turn this on to mask where "
                    "the model looks for it all the same.",
                ),
            ],
            outputs=[
                io.Image.Output(
                    display_name="heat maps",
                    tooltip="A heat map for each subject and then each of its parts, picture by picture.",
                ),
                io.Mask.Output(display_name="masks", tooltip="A mask for each heat map, in the same order."),
            ],
        )

    @classmethod
    def execute(
        cls,
        model: Any,
        conditioning: list[Any],
        latent: dict[str, Any],
        image: Tensor | None = None,
        keep_unfound: bool = False,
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
        subjects, maps, missing = capture(model, conditioning, samples)
        size = image.shape[1], image.shape[2]
        labels = [
            f"{subject.owner.label}: {phrase.label}"
            if subject.owner.words and phrase is not subject.owner
            else phrase.label
            for subject in subjects
            for phrase in subject.phrases
        ]
        heat_maps = [
            with_label(
                heat_over(picture[..., :3].float().cpu(), heat), row, "not found: " * bool(gone[row]) + labels[row]
            )
            for picture, heats, gone in zip(image, enlarge(stretch(maps), size), missing, strict=True)
            for row, heat in enumerate(heats)
        ]
        masks = scene_masks(subjects, maps if keep_unfound else maps * ~missing[..., None, None], size)
        unfound = [f'Not found in picture {n + 1}: "{labels[row]}".' for n, row in missing.nonzero().tolist()]
        if unfound:
            logging.warning("CONFORM Attention Capture: %s", " ".join(unfound))
        return io.NodeOutput(torch.stack(heat_maps), masks.flatten(0, 1), ui={"not_found": unfound})


def scene_masks(subjects: Sequence[Subject[int]], maps: Tensor, size: tuple[int, int]) -> Tensor:
    """Owners share out the picture among themselves, and so do parts, which lie on their owners."""
    is_owner = torch.tensor([phrase is subject.owner for subject in subjects for phrase in subject.phrases])
    masks = maps.new_zeros(*maps.shape[:2], *size)
    for rows in (is_owner, ~is_owner):
        if rows.any():
            masks[:, rows] = group_masks(maps[:, rows], size)
    return masks
