"""Trains a toy on the plain denoising loss. It needs a C++ compiler, for torch.compile."""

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
from comfy.ldm.modules.diffusionmodules.openaimodel import UNetModel
from comfyui_conform.demo import world
from comfyui_conform.demo.networks import SHIFT, TOYS, Toy
from comfyui_conform.nodes.host import demo_model
from einops import rearrange
from safetensors.torch import save_file
from torch import Tensor, nn
from tqdm import trange

BATCH = 32
LEARNING_RATE = 0.003
CAPTIONS = 20_000
LAST_LAYERS = (".lin.", "final_layer.", "out_layers.3.", "proj_out.", "out.2.")  # they start at zero


class CopyingLayerNorm(nn.LayerNorm):
    """Flux adds to its residual stream in place, which would overwrite what the norm keeps for the backward pass."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.clone())


class Layers:
    """Plain trainable layers, in the form that ComfyUI's models take as `operations`."""

    Linear, Conv2d = nn.Linear, nn.Conv2d
    GroupNorm, LayerNorm, RMSNorm = nn.GroupNorm, CopyingLayerNorm, nn.RMSNorm

    @staticmethod
    def conv_nd(_dims: int, *args: Any, **kwargs: Any) -> nn.Conv2d:
        return nn.Conv2d(*args, **kwargs)


def matmul_attention(_backend: Any, q: Tensor, k: Tensor, v: Tensor, heads: int, **_: Any) -> Tensor:
    """At this size, plain matmuls are the fastest on a CPU."""
    if q.ndim == 3:
        q, k, v = (rearrange(t, "b n (h d) -> b h n d", h=heads) for t in (q, k, v))
    return rearrange((q @ k.mT * q.shape[-1] ** -0.5).softmax(-1) @ v, "b h n d -> b n (h d)")


@torch.no_grad()
def encode(captions: list[str]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Each caption's standardised text states, and the statistics that standardise them."""
    clip = demo_model.load_clip({})
    ids = [[token for token, _ in clip.tokenize(caption)["t5base"][0]] for caption in captions]
    states = torch.cat([clip.cond_stage_model.t5base(ids[at : at + 64])[0] for at in range(0, len(ids), 64)])
    mean = states.mean((0, 1))
    scale = (states - mean).std()
    return dict(zip(captions, (states - mean) / scale, strict=True)), {"text.mean": mean, "text.scale": scale}


def flow_problem(clean: Tensor, noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The network's input, its timestep and its target."""
    sigma = comfy.model_sampling.time_snr_shift(SHIFT, torch.rand(len(clean)))
    return torch.lerp(clean, noise, sigma.view(-1, 1, 1, 1)), sigma, noise - clean


def v_problem(clean: Tensor, noise: Tensor, sigmas: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    timesteps = torch.randint(len(sigmas), (len(clean),))
    angle = sigmas[timesteps].atan().view(-1, 1, 1, 1)
    return angle.cos() * clean + angle.sin() * noise, timesteps, angle.cos() * noise - angle.sin() * clean


def fit(network: nn.Module, next_loss: Callable[[], Tensor], steps: int) -> None:
    """Muon on the hidden matrices and AdamW on the rest, with a rate that falls to zero."""
    hidden = [p for p in network.parameters() if p.ndim > 1]
    matrices = [p.detach().flatten(1) for p in hidden]  # Muon takes matrices; these share the weights' storage
    optimisers: list[torch.optim.Optimizer] = [
        torch.optim.Muon(matrices, LEARNING_RATE, weight_decay=0, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([p for p in network.parameters() if p.ndim == 1], LEARNING_RATE, fused=True),
    ]
    progress = trange(steps, mininterval=10)
    for step in progress:
        loss = next_loss()
        network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for matrix, parameter in zip(matrices, hidden, strict=True):
            matrix.grad = None if parameter.grad is None else parameter.grad.flatten(1)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * min((step + 1) / 100, 1, (steps - step) / (0.4 * steps))
            optimiser.step()
        progress.set_postfix(loss=loss.item(), refresh=False)


def train(toy: Toy) -> dict[str, Tensor]:
    torch.manual_seed(toy.seed)
    rng = random.Random(toy.seed)
    requests = [world.random_request(rng) for _ in range(CAPTIONS)]
    states, statistics = encode(sorted({request.caption for request in requests}))
    network = (Flux if toy.is_flow else UNetModel)(**toy.layout, dtype=torch.float32, operations=Layers)
    for name, parameter in network.named_parameters():
        if any(last in name for last in LAST_LAYERS):
            nn.init.zeros_(parameter)
    compiled = torch.compile(network)
    sigmas = comfy.model_sampling.ModelSamplingDiscrete().sigmas
    comfy.model_management.in_training = True  # selects the differentiable rotary embedding

    def next_loss() -> Tensor:
        batch = rng.choices(requests, k=BATCH)
        clean = torch.stack([world.latent_of(world.random_figures(request, rng)) for request in batch])
        noise = torch.randn_like(clean)
        noisy, time, target = flow_problem(clean, noise) if toy.is_flow else v_problem(clean, noise, sigmas)
        text = torch.stack([states[request.caption] for request in batch])
        with torch.autocast("cpu", torch.bfloat16):
            output = compiled(noisy, time, text, transformer_options={"optimized_attention_override": matmul_attention})
        return F.mse_loss(output.float(), target)

    fit(network, next_loss, toy.steps)
    return {f"unet.{name}": weight.half() for name, weight in network.state_dict().items()} | statistics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("toy", choices=TOYS)
    parser.add_argument("out", type=Path, help="the safetensors file to write")
    options = parser.parse_args()
    save_file(train(TOYS[options.toy]), options.out, {"toy": options.toy})


if __name__ == "__main__":
    main()
