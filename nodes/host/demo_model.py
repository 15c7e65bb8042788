"""The toy model as ComfyUI objects: a pixel-space UNet, t5-small and a VAE that only resizes."""

from pathlib import Path
from typing import Any

import comfy.latent_formats
import comfy.model_base
import comfy.model_management
import comfy.model_patcher
import comfy.sd
import comfy.sd1_clip
import comfy.supported_models_base
import comfy.text_encoders.sa_t5
import comfy.text_encoders.t5
import comfy.utils
import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from torch import Tensor

WEIGHTS = Path(__file__).parents[2] / "demo" / "weights.safetensors"
TEXT_ENCODER = "google-t5/t5-small"
TEXT_WIDTH = 512
MIN_TOKENS = 12
# One model pixel fills 32 x 32, so the stock 512 px empty latent is the trained 16 x 16 canvas.
ZOOM = 32

UNET = {
    "image_size": 16,
    "in_channels": 3,
    "out_channels": 3,
    "model_channels": 32,
    "channel_mult": [1, 2, 2],
    "num_res_blocks": [1, 1, 1],
    "transformer_depth": [0, 1, 1],
    "transformer_depth_middle": 1,
    "transformer_depth_output": [0, 0, 1, 1, 1, 1],
    "context_dim": TEXT_WIDTH,
    "num_heads": 4,
    "num_head_channels": -1,
    "use_spatial_transformer": True,
    "use_linear_in_transformer": True,
    "legacy": False,
    "dtype": torch.float32,
}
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


class Pixels(comfy.latent_formats.LatentFormat):
    latent_channels = 3
    spacial_downscale_ratio = ZOOM
    latent_rgb_factors = torch.eye(3).tolist()


class ConformDemo(comfy.supported_models_base.BASE):
    unet_extra_config: dict[str, Any] = {}  # noqa: RUF012
    latent_format = Pixels


class DemoTokenizer(comfy.sd1_clip.SD1Tokenizer):
    def __init__(self, **_: Any) -> None:
        super().__init__(
            tokenizer_data={"t5base_min_length": MIN_TOKENS},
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


class Zoom(torch.nn.Module):
    def encode(self, pixels: Tensor) -> Tensor:
        return F.avg_pool2d(pixels, ZOOM)

    def decode(self, samples: Tensor) -> Tensor:
        return F.interpolate(samples, scale_factor=ZOOM)


def load_clip(statistics: dict[str, Tensor]) -> comfy.sd.CLIP:
    """t5-small from Hugging Face, with the `mean` and `scale` given."""
    weights = comfy.utils.load_torch_file(hf_hub_download(TEXT_ENCODER, "model.safetensors"))
    target = comfy.supported_models_base.ClipTarget(DemoTokenizer, DemoTextEncoder)
    clip = comfy.sd.CLIP(target, state_dict=[weights], model_options={"dtype": torch.float32})
    clip.cond_stage_model.t5base.load_state_dict(statistics, strict=False)
    return clip


def load_vae() -> comfy.sd.VAE:
    vae = comfy.sd.VAE(sd={"pixel_space_vae": torch.tensor(1.0)}, dtype=torch.float32)
    vae.first_stage_model = Zoom()
    vae.downscale_ratio = vae.upscale_ratio = ZOOM
    return vae


def load_demo(path: Path = WEIGHTS) -> tuple[comfy.model_patcher.ModelPatcher, comfy.sd.CLIP, comfy.sd.VAE]:
    weights = comfy.utils.load_torch_file(str(path))
    statistics = comfy.utils.state_dict_prefix_replace(weights, {"text.": ""}, filter_keys=True)
    model = comfy.model_base.BaseModel(ConformDemo(UNET), comfy.model_base.ModelType.V_PREDICTION)
    model.load_model_weights(weights, "unet.")
    patcher = comfy.model_patcher.ModelPatcher(
        model, comfy.model_management.get_torch_device(), comfy.model_management.unet_offload_device()
    )
    return patcher, load_clip(statistics), load_vae()
