"""Trains the demo model: about 20 minutes on one CPU core."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))
from harness.environment import enter

enter()

import argparse
import random

import comfy.model_sampling
import torch
import torch.nn.functional as F
from comfy.ldm.modules.diffusionmodules.openaimodel import UNetModel
from comfyui_conform.demo.training import (
    BATCH,
    MAP_SIDE,
    Captions,
    Layers,
    MatmulAttention,
    checkpoint,
    fit,
    random_batch,
)
from comfyui_conform.nodes.host import demo_model
from safetensors.torch import save_file
from torch import Tensor, nn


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
    sigmas = comfy.model_sampling.ModelSamplingDiscrete().sigmas

    def next_loss() -> tuple[Tensor, dict[str, Tensor]]:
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
        return error + localisation * misplacement, {"error": error, "misplacement": misplacement}

    return checkpoint(fit(unet, next_loss, steps), captions)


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
