"""Narrow transformers with random weights, as files for ComfyUI's stock loaders."""

import comfy.sd1_clip
import torch
from comfy.ldm.models.autoencoder import AutoencoderKL
from safetensors.torch import save_file

from harness.random_checkpoint import VAE_LAYOUT
from harness.random_models import fill, tiled
from harness.random_transformers import random_transformer, sd3

# Flux's 19 + 38 blocks with one head, reading CLIP-L in place of T5.
NARROW_FLUX = {"hidden_size": 128, "num_heads": 1, "context_in_dim": 768}


@torch.inference_mode()
def write_small_models(models):
    """A full-depth Flux, its text encoder and its VAE, and last an SD3 checkpoint that holds all three kinds."""
    clip = comfy.sd1_clip.SDClipModel(dtype=torch.float16).transformer
    vae = AutoencoderKL(ddconfig=VAE_LAYOUT | {"z_channels": 16}, embed_dim=16).half()
    fill(clip, tiled)
    fill(vae, tiled)
    flux = random_transformer("flux", tiny=False, **NARROW_FLUX).model.diffusion_model
    small_sd3 = random_transformer("sd3", **sd3(2)).model.diffusion_model
    parts = {
        "diffusion_models/mine/flux.safetensors": {"": flux},
        "text_encoders/clip_l.safetensors": {"": clip},
        "vae/ae.safetensors": {"": vae},
        "checkpoints/my modèl.safetensors": {
            "model.diffusion_model.": small_sd3,
            "text_encoders.clip_l.transformer.": clip,
            "first_stage_model.": vae,
        },
    }
    for name, networks in parts.items():
        (models / name).parent.mkdir(parents=True, exist_ok=True)
        weights = {
            key: value for at, network in networks.items() for key, value in network.state_dict(prefix=at).items()
        }
        save_file({key: value.half() for key, value in weights.items()}, models / name)
    return [models / name for name in parts]


def separate_loaders():
    """In the shape of ComfyUI's Flux template, as exported on Windows."""
    sampling = {"noise": ["25", 0], "guider": ["22", 0], "sampler": ["16", 0], "sigmas": ["17", 0]}
    nodes = {
        "12": ("UNETLoader", {"unet_name": "mine\\flux.safetensors", "weight_dtype": "default"}),
        "11": ("CLIPLoader", {"clip_name": "clip_l.safetensors", "type": "stable_diffusion"}),
        "10": ("VAELoader", {"vae_name": "ae.safetensors"}),
        "6": ("CLIPTextEncode", {"clip": ["11", 0], "text": "a forest"}),
        "26": ("FluxGuidance", {"conditioning": ["6", 0], "guidance": 3.5}),
        "22": ("BasicGuider", {"model": ["12", 0], "conditioning": ["26", 0]}),
        "17": ("BasicScheduler", {"model": ["12", 0], "scheduler": "simple", "steps": 4, "denoise": 1}),
        "16": ("KSamplerSelect", {"sampler_name": "euler"}),
        "25": ("RandomNoise", {"noise_seed": 1}),
        "27": ("EmptySD3LatentImage", {"width": 96, "height": 64, "batch_size": 1}),
        "13": ("SamplerCustomAdvanced", sampling | {"latent_image": ["27", 0]}),
        "8": ("VAEDecode", {"samples": ["13", 0], "vae": ["10", 0]}),
        "9": ("SaveImage", {"images": ["8", 0], "filename_prefix": "ComfyUI"}),
    }
    return {key: {"class_type": kind, "inputs": inputs} for key, (kind, inputs) in nodes.items()}
