"""How well Attention Capture's masks fit the animals in true pictures of the demo model's world."""

import random
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from comfyui_conform.demo import rows, world
from comfyui_conform.nodes.attention_capture import AttentionCapture
from comfyui_conform.nodes.token_groups import ConformTokenGroups
from torch import Tensor


def cells_of(figure: world.Figure) -> Tensor:
    """Where the animal is, and where its cap is."""
    latent = world.latent_of([figure])
    return torch.stack([latent.any(0), latent[world.ROW][0] > 0])


@torch.inference_mode()
def mask_scores(model: Any, clip: Any, requests: Sequence[world.Request] = ()) -> dict[str, float]:
    """Means over pictures of two animals in caps, and over the same pictures without the second animal."""
    rng, scores = random.Random(0), defaultdict(list)
    for request in requests or rows.requests("two-caps", "report")[:50]:
        figures = world.random_figures(request, rng)
        groups = "\n".join(f"{animal.kind}: {animal.cap} cap" for animal in request.animals)
        conditioning = ConformTokenGroups.execute(clip, request.caption, groups)[0]
        latent = torch.stack([world.latent_of(figures), world.latent_of(figures[:1] + figures[2:])])
        masks = AttentionCapture.execute(model, conditioning, {"samples": latent}, torch.zeros(2, 64, 64, 3))[1]
        both, one = F.adaptive_avg_pool2d(masks, world.GRID).unflatten(0, (2, 2, 2)) > 0.5
        truth = torch.stack([cells_of(figure) for figure in figures[:2]])
        for name, part, whole in (
            ("animal's IoU", (both & truth)[:, 0], (both | truth)[:, 0]),
            ("other animal covered", (both & truth.flip(0))[:, 0], truth.flip(0)[:, 0]),
            ("cap's IoU", (both & truth)[:, 1], (both | truth)[:, 1]),
        ):
            scores[name].append(part.sum((1, 2)) / whole.sum((1, 2)))
        scores["present animal has no mask"].append(~both[:, 0].flatten(1).any(1))
        scores["present cap has no mask"].append(~both[:, 1].flatten(1).any(1))
        scores["absent animal has no mask"].append(~one[1:, 0].flatten(1).any(1))
    return {name: float(torch.cat(values).float().mean()) for name, values in scores.items()}
