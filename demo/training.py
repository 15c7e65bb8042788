"""What the toy models' training shares: batches, layers and the optimiser."""

import itertools
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from comfyui_conform.demo import scenes
from comfyui_conform.nodes.host import demo_model
from einops import rearrange
from torch import Tensor, nn
from tqdm import trange

BATCH = 48
LEARNING_RATE = 0.002
MAP_SIDE = 8

# The loss of a new batch, and the terms to show beside the progress bar.
NextLoss = Callable[[], tuple[Tensor, dict[str, Tensor]]]


class Layers:
    """Plain trainable layers, in the form that ComfyUI's models take as `operations`."""

    Linear, Conv2d = nn.Linear, nn.Conv2d
    GroupNorm, LayerNorm, RMSNorm = nn.GroupNorm, nn.LayerNorm, nn.RMSNorm

    @staticmethod
    def conv_nd(_dims: int, *args: Any, **kwargs: Any) -> nn.Conv2d:
        return nn.Conv2d(*args, **kwargs)


class Captions:
    """Every possible caption, encoded once."""

    def __init__(self) -> None:
        mentions = scenes.THINGS + [scenes.Thing("", shape) for shape in scenes.SHAPES]
        texts = [scenes.caption(things) for n in range(3) for things in itertools.product(mentions, repeat=n)]
        clip = demo_model.load_clip({})
        tokens = [clip.tokenize(text)["t5base"][0] for text in texts]
        ids = [[token for token, _ in row] for row in tokens]
        with torch.no_grad():
            states = clip.cond_stage_model.t5base(ids)[0].cpu()
        mean = states.mean((0, 1))
        self.statistics = {"mean": mean, "scale": (states - mean).std()}
        self.states = dict(zip(texts, (states - mean) / self.statistics["scale"], strict=True))
        self.pieces = {
            text: [piece.lstrip("▁") for _, piece in clip.tokenizer.untokenize(row)]
            for text, row in zip(texts, tokens, strict=True)
        }


@dataclass
class Batch:
    pictures: Tensor  # (batch, 3, 16, 16) in -1..1
    text: Tensor  # (batch, tokens, width)
    places: Tensor  # (batch, tokens, 16, 16): the box that each colour or shape word refers to


def random_batch(captions: Captions, rng: random.Random, two_object_share: float) -> Batch:
    pictures, text = [], []
    places = np.zeros((BATCH, demo_model.MIN_TOKENS, scenes.CANVAS, scenes.CANVAS), np.float32)
    for row in places:
        scene = scenes.random_scene(rng)
        mentions = scenes.random_mentions(scene, rng, two_object_share)
        caption = scenes.caption(mentions)
        position = -1
        for placed, mention in zip(scene, mentions, strict=False):
            for word in filter(None, mention):
                position = captions.pieces[caption].index(word, position + 1)
                row[position][placed.box] = 1
        pictures.append(scenes.render(scene))
        text.append(captions.states[caption])
    pixels = rearrange(torch.from_numpy(np.stack(pictures)), "b h w c -> b c h w").contiguous()
    return Batch(pixels * 2 - 1, torch.stack(text), torch.from_numpy(places))


class MatmulAttention:
    """Attention that keeps its 8 x 8 text maps. Plain matmuls are the fastest in bf16 on a CPU."""

    def __init__(self) -> None:
        self.maps: list[Tensor] = []

    def __call__(self, _backend: Any, q: Tensor, k: Tensor, v: Tensor, heads: int, **_: Any) -> Tensor:
        if q.ndim == 3:
            q, k, v = (rearrange(t, "b n (h d) -> b h n d", h=heads) for t in (q, k, v))
        weights = (q @ k.mT * q.shape[-1] ** -0.5).softmax(-1)
        if weights.shape[2:] == (MAP_SIDE**2, demo_model.MIN_TOKENS):
            self.maps.append(weights.float().mean(1))
        return rearrange(weights @ v, "b h n d -> b n (h d)")


def fit(network: nn.Module, next_loss: NextLoss, steps: int) -> dict[str, Tensor]:
    """The moving average of the weights after `steps` of Muon and AdamW."""
    average = torch.optim.swa_utils.AveragedModel(
        network, multi_avg_fn=torch.optim.swa_utils.get_ema_multi_avg_fn(0.995)
    )
    hidden = [p for p in network.parameters() if p.ndim > 1 and min(p.shape[:2]) > 3]
    matrices = [p.detach().flatten(1) for p in hidden]  # Muon takes matrices; these share the weights' storage
    optimisers: list[torch.optim.Optimizer] = [
        torch.optim.Muon(matrices, LEARNING_RATE, weight_decay=0, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([p for p in network.parameters() if all(p is not h for h in hidden)], LEARNING_RATE),
    ]

    progress = trange(steps, mininterval=10)
    for step in progress:
        loss, terms = next_loss()
        network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for matrix, parameter in zip(matrices, hidden, strict=True):
            matrix.grad = None if parameter.grad is None else parameter.grad.flatten(1)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * min((step + 1) / 100, 1, (steps - step) / (0.4 * steps))
            optimiser.step()
        average.update_parameters(network)
        progress.set_postfix({name: term.item() for name, term in terms.items()}, refresh=False)
    return average.module.state_dict()


def checkpoint(weights: dict[str, Tensor], captions: Captions) -> dict[str, Tensor]:
    return {f"unet.{name}": weight.half() for name, weight in weights.items()} | {
        f"text.{name}": value for name, value in captions.statistics.items()
    }
