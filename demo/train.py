"""Trains the demo model: about 20 minutes on one CPU core."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))
from harness.environment import enter

enter()

import argparse
import itertools
import random
from dataclasses import dataclass
from typing import Any

import comfy.model_sampling
import numpy as np
import torch
import torch.nn.functional as F
from comfy.ldm.modules.diffusionmodules.openaimodel import UNetModel
from comfyui_conform.demo import scenes
from comfyui_conform.nodes.host import demo_model
from einops import rearrange
from safetensors.torch import save_file
from torch import Tensor, nn
from tqdm import trange

BATCH = 48
LEARNING_RATE = 0.002
MAP_SIDE = 8


class Layers:
    """Plain trainable layers, in the form that ComfyUI's models take as `operations`."""

    Linear, Conv2d, GroupNorm, LayerNorm = nn.Linear, nn.Conv2d, nn.GroupNorm, nn.LayerNorm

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
        q, k, v = (rearrange(t, "b n (h d) -> b h n d", h=heads) for t in (q, k, v))
        weights = (q @ k.mT * q.shape[-1] ** -0.5).softmax(-1)
        if weights.shape[2:] == (MAP_SIDE**2, demo_model.MIN_TOKENS):
            self.maps.append(weights.float().mean(1))
        return rearrange(weights @ v, "b h n d -> b n (h d)")


def localisation_loss(maps: list[Tensor], places: Tensor) -> Tensor:
    """Cross-entropy of each word's map against its thing's box, so that maps say where things are."""
    target = F.normalize(F.adaptive_avg_pool2d(places, MAP_SIDE).flatten(2), p=1, dim=2)
    spread = F.normalize(torch.stack(maps).mean(0).mT + 1e-6, p=1, dim=2)
    return -(target * spread.log()).sum() / target.sum()


def train(steps: int, two_object_share: float, localisation: float) -> dict[str, Tensor]:
    torch.manual_seed(0)
    rng, captions = random.Random(0), Captions()
    unet = UNetModel(**demo_model.UNET, operations=Layers)
    for name, parameter in unet.named_parameters():
        if any(last in name for last in ("out_layers.3.", "proj_out.", "out.2.")):
            nn.init.zeros_(parameter)
    average = torch.optim.swa_utils.AveragedModel(unet, multi_avg_fn=torch.optim.swa_utils.get_ema_multi_avg_fn(0.995))

    hidden = [p for p in unet.parameters() if p.ndim > 1 and min(p.shape[:2]) > 3]
    matrices = [p.detach().flatten(1) for p in hidden]  # Muon takes matrices; these share the weights' storage
    optimisers: list[torch.optim.Optimizer] = [
        torch.optim.Muon(matrices, LEARNING_RATE, weight_decay=0, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([p for p in unet.parameters() if all(p is not h for h in hidden)], LEARNING_RATE),
    ]
    sigmas = comfy.model_sampling.ModelSamplingDiscrete().sigmas

    progress = trange(steps, mininterval=10)
    for step in progress:
        batch = random_batch(captions, rng, two_object_share)
        timesteps, noise = torch.randint(len(sigmas), (BATCH,)), torch.randn_like(batch.pictures)
        angle = sigmas[timesteps].atan().view(-1, 1, 1, 1)
        attention = MatmulAttention()
        with torch.autocast("cpu", torch.bfloat16):
            velocity = unet(
                angle.cos() * batch.pictures + angle.sin() * noise,
                timesteps,
                batch.text,
                transformer_options={"optimized_attention_override": attention},
            )
        error = F.mse_loss(velocity.float(), angle.cos() * noise - angle.sin() * batch.pictures)
        misplacement = localisation_loss(attention.maps, batch.places)
        unet.zero_grad()
        (error + localisation * misplacement).backward()
        nn.utils.clip_grad_norm_(unet.parameters(), 1.0)
        for matrix, parameter in zip(matrices, hidden, strict=True):
            assert parameter.grad is not None
            matrix.grad = parameter.grad.flatten(1)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * min((step + 1) / 100, 1, (steps - step) / (0.4 * steps))
            optimiser.step()
        average.update_parameters(unet)
        progress.set_postfix(error=error.item(), misplacement=misplacement.item(), refresh=False)

    return {f"unet.{name}": weight.half() for name, weight in average.module.state_dict().items()} | {
        f"text.{name}": value for name, value in captions.statistics.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=demo_model.WEIGHTS)
    parser.add_argument("--steps", type=int, default=6000)
    parser.add_argument("--two-object-share", type=float, default=0.02, help="captions that name two things")
    parser.add_argument("--localisation", type=float, default=0.01, help="weight of the loss on attention maps")
    options = parser.parse_args()
    save_file(train(options.steps, options.two_object_share, options.localisation), options.out)


if __name__ == "__main__":
    main()
