"""The toy model as ComfyUI objects: a small network, t5-small and a VAE that draws pixel art."""

import math
from pathlib import Path
from typing import Any

import comfy.latent_formats
import comfy.model_base
import comfy.model_management
import comfy.model_patcher
import comfy.sd
import comfy.sd1_clip
import comfy.supported_models
import comfy.supported_models_base
import comfy.text_encoders.sa_t5
import comfy.text_encoders.t5
import comfy.utils
import torch
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from torch import Tensor

from ...demo import world
from ...demo.networks import SHIFT, TEXT_TOKENS, TEXT_WIDTH, TOYS
from ...demo.sprites import CLOTH, ZOOM, Sprites

WEIGHTS = Path(__file__).parents[2] / "demo" / "weights.safetensors"
TEXT_ENCODER = "google-t5/t5-small"
T5_SMALL = {
    "d_ff": 2048,
    "d_kv": 64,
    "d_model": TEXT_WIDTH,
    "dense_act_fn": "relu",
    "is_gated_act": False,
    "model_type": "t5",
    "num_heads": 8,
    "num_layers": 6,
    "vocab_size": 32128,
}


class Cells(comfy.latent_formats.LatentFormat):
    latent_channels = world.CHANNELS
    spacial_downscale_ratio = ZOOM

    def __init__(self) -> None:
        preview = torch.zeros(world.CHANNELS, 3)
        preview[world.COLOUR] = torch.tensor([CLOTH[colour] for colour in world.COLOURS]) / 170
        preview[world.KIND] = 0.5
        self.latent_rgb_factors, self.latent_rgb_factors_bias = (preview / world.AMPLITUDE).tolist(), [-0.8] * 3


class ConformDemo(comfy.supported_models.Flux):
    sampling_settings = {"shift": math.log(SHIFT)}  # noqa: RUF012
    latent_format = Cells


class ConformDemoUNet(comfy.supported_models_base.BASE):
    unet_extra_config: dict[str, Any] = {}  # noqa: RUF012
    latent_format = Cells

    def model_type(self, *_: Any) -> Any:
        return comfy.model_base.ModelType.V_PREDICTION

    def inpaint_model(self) -> bool:
        return False  # the host takes more than four channels for a mask


class DemoTokenizer(comfy.sd1_clip.SD1Tokenizer):
    def __init__(self, **_: Any) -> None:
        super().__init__(
            tokenizer_data={"t5base_min_length": TEXT_TOKENS},
            clip_name="t5base",
            tokenizer=comfy.text_encoders.sa_t5.T5BaseTokenizer,
        )

    def tokenize_with_weights(self, text: str, return_word_ids: bool = False, **kwargs: Any) -> Any:
        # T5 tells "Red" from "red", and the model saw lower case only.
        return super().tokenize_with_weights(text.lower(), return_word_ids, **kwargs)


class StandardisedT5(comfy.sd1_clip.SDClipModel):
    """t5-small, centred and scaled by the statistics of the training captions."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(
            textmodel_json_config=dict(T5_SMALL),
            special_tokens={"end": 1, "pad": 0},
            model_class=comfy.text_encoders.t5.T5,
            enable_attention_masks=True,
            **kwargs,
        )
        self.register_buffer("mean", torch.zeros(TEXT_WIDTH))
        self.register_buffer("scale", torch.ones(()))

    def forward(self, tokens: Any) -> tuple[Tensor, None]:
        states = super().forward(tokens)[0]
        return (states - self.get_buffer("mean").to(states)) / self.get_buffer("scale").to(states), None


class DemoTextEncoder(comfy.sd1_clip.SD1ClipModel):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(name="t5base", clip_model=StandardisedT5, **kwargs)


def load_clip(statistics: dict[str, Tensor]) -> comfy.sd.CLIP:
    """t5-small from Hugging Face, with the `mean` and `scale` given."""
    weights = comfy.utils.load_torch_file(hf_hub_download(TEXT_ENCODER, "model.safetensors"))
    target = comfy.supported_models_base.ClipTarget(DemoTokenizer, DemoTextEncoder)
    clip = comfy.sd.CLIP(target, state_dict=[weights], model_options={"dtype": torch.float32})
    clip.cond_stage_model.t5base.load_state_dict(statistics, strict=False)
    return clip


def load_vae() -> comfy.sd.VAE:
    vae = comfy.sd.VAE(sd={"pixel_space_vae": torch.tensor(1.0)}, dtype=torch.float32)
    vae.first_stage_model, vae.latent_channels = Sprites(), world.CHANNELS
    vae.downscale_ratio = vae.upscale_ratio = ZOOM
    return vae


def load_demo(path: Path = WEIGHTS) -> tuple[comfy.model_patcher.ModelPatcher, comfy.sd.CLIP, comfy.sd.VAE]:
    weights = comfy.utils.load_torch_file(str(path))
    statistics = comfy.utils.state_dict_prefix_replace(weights, {"text.": ""}, filter_keys=True)
    with safe_open(path, "pt") as file:
        toy = TOYS[file.metadata()["toy"]]
    config = (ConformDemo if toy.is_flow else ConformDemoUNet)(toy.layout)
    config.set_inference_dtype(torch.float32, None)
    model = config.get_model({}).load_model_weights(weights, "unet.")
    patcher = comfy.model_patcher.ModelPatcher(
        model, comfy.model_management.get_torch_device(), comfy.model_management.unet_offload_device()
    )
    return patcher, load_clip(statistics), load_vae()
