"""How well AttentionCapture's masks fit the shapes in true scenes of the demo model's world."""

import random
from collections import defaultdict
from typing import Any

import torch
from comfyui_conform.demo import scenes
from comfyui_conform.nodes.attention_capture import AttentionCapture
from comfyui_conform.nodes.host.demo_model import ZOOM
from comfyui_conform.nodes.token_groups import ConformTokenGroups
from torch import Tensor


def picture_of(scene: list[scenes.Placed]) -> Tensor:
    return torch.from_numpy(scenes.render(scene)).repeat_interleave(ZOOM, 0).repeat_interleave(ZOOM, 1)


@torch.inference_mode()
def mask_scores(model: Any, clip: Any, vae: Any, count: int) -> dict[str, Tensor]:
    """Per scene of two shapes, the mean over its two masks, cut at a half."""
    rng, scores = random.Random(0), defaultdict(list)
    for things in scenes.prompt_pairs("report")[:count]:
        places = next(scene for scene in iter(lambda: scenes.random_scene(rng), None) if len(scene) == 2)
        scene = [place._replace(thing=thing) for place, thing in zip(places, things, strict=True)]
        conditioning = ConformTokenGroups.execute(clip, scenes.caption(things))[0]
        latent = {"samples": vae.encode(picture_of(scene)[None])}
        masks = AttentionCapture.execute(model, conditioning, latent)[1] > 0.5

        shapes = torch.stack([picture_of([placed]).any(-1) for placed in scene])
        boxes = shapes.any(1, keepdim=True) & shapes.any(2, keepdim=True)
        for name, part, whole in (
            ("own shape covered", masks & shapes, shapes),
            ("other shape covered", masks & shapes.flip(0), shapes.flip(0)),
            ("IoU with the shape's box", masks & boxes, masks | boxes),
        ):
            scores[name].append((part.sum((1, 2)) / whole.sum((1, 2))).mean())
    return {name: torch.stack(values) for name, values in scores.items()}
