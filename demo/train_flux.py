"""Trains the toy Flux model on the demo's scenes: about 20 minutes on one CPU core."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))
from harness.environment import enter

enter()

import argparse
import random
from collections.abc import Callable
from typing import Any

import comfy.model_management
import comfy.model_sampling
import torch
import torch.nn.functional as F
from comfy.ldm.flux.model import Flux
from comfyui_conform.demo.toy_flux import LAYOUT
from comfyui_conform.demo.training import BATCH, Captions, Layers, MatmulAttention, checkpoint, fit, random_batch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

TWO_OBJECT_SHARE = 0.02


class OutOfPlaceSums(TorchFunctionMode):
    """Flux adds to its residual stream in place, which autograd refuses."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (torch.add if func is Tensor.add_ else func)(*args, **(kwargs or {}))


def train(steps: int) -> dict[str, Tensor]:
    torch.manual_seed(0)
    rng, captions = random.Random(0), Captions()
    flux = Flux(**LAYOUT, operations=Layers)
    for name, parameter in flux.named_parameters():
        if ".lin." in name or name.startswith("final_layer."):
            nn.init.zeros_(parameter)
    sigmas = comfy.model_sampling.ModelSamplingFlux().sigmas
    comfy.model_management.in_training = True  # selects the differentiable rotary embedding

    def next_loss() -> tuple[Tensor, dict[str, Tensor]]:
        batch = random_batch(captions, rng, TWO_OBJECT_SHARE)
        sigma, noise = sigmas[torch.randint(len(sigmas), (BATCH,))], torch.randn_like(batch.pictures)
        noisy = torch.lerp(batch.pictures, noise, sigma.view(-1, 1, 1, 1))
        with torch.autocast("cpu", torch.bfloat16), OutOfPlaceSums():
            velocity = flux(
                noisy, sigma, batch.text, transformer_options={"optimized_attention_override": MatmulAttention()}
            )
        error = F.mse_loss(velocity.float(), noise - batch.pictures)
        return error, {"error": error}

    return checkpoint(fit(flux, next_loss, steps), captions)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the safetensors file to write")
    parser.add_argument("--steps", type=int, default=5000)
    options = parser.parse_args()
    save_file(train(options.steps), options.out)


if __name__ == "__main__":
    main()
