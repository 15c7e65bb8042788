"""ComfyUI's own tokenizers and text encoder classes, shrunk and given seeded weights.

Attention writes nothing in them, so each position of a conditioning depends on its own token alone. Changing a word
then shows, with no help from the code under test, where that word lies.
"""

import importlib
import re
from contextlib import nullcontext
from functools import cache
from pathlib import Path

import comfy.ops
import comfy.sd
import torch
from comfy import sd1_clip, sdxl_clip
from comfy.supported_models_base import ClipTarget
from comfy.text_encoders import anima, flux, lumina2, pixart_t5, qwen_image, sd2_clip, sd3_clip, z_image
from transformers import PreTrainedTokenizerFast

VOCABULARIES = Path(flux.__file__).parent
WIDTH, G_WIDTH = 16, 32

CLIP = {"hidden_size": WIDTH, "intermediate_size": 8, "num_attention_heads": 2, "num_hidden_layers": 3}
LLM = {"hidden_size": WIDTH, "intermediate_size": 8, "num_attention_heads": 1, "num_key_value_heads": 1}
CONFIGS = {
    "clip_l": CLIP,
    "clip_h": CLIP,
    "clip_g": CLIP | {"hidden_size": G_WIDTH},
    "t5xxl": {"d_model": WIDTH, "d_ff": 8, "d_kv": 4, "num_heads": 2, "num_layers": 1},
    "qwen3_4b": LLM | {"num_hidden_layers": 28},
    "qwen3_06b": LLM | {"num_hidden_layers": 1},
    "qwen25_7b": LLM | {"num_hidden_layers": 4},
    "qwen3vl_4b": LLM | {"num_hidden_layers": 36},
    "qwen3vl_8b": LLM | {"num_hidden_layers": 2},
    "qwen3_2b": LLM | {"num_hidden_layers": 1},
    "gemma2_2b": LLM | {"num_hidden_layers": 3},
    "mistral3_24b": LLM | {"num_hidden_layers": 31},
}
FAMILIES = {
    "sd1": (sd1_clip.SD1Tokenizer, sd1_clip.SD1ClipModel),
    "sd2": (sd2_clip.SD2Tokenizer, sd2_clip.SD2ClipModel),
    "sdxl": (sdxl_clip.SDXLTokenizer, sdxl_clip.SDXLClipModel),
    "refiner": (sdxl_clip.SDXLTokenizer, sdxl_clip.SDXLRefinerClipModel),
    "sd3": (sd3_clip.SD3Tokenizer, sd3_clip.sd3_clip()),
    "sd3_no_t5": (sd3_clip.SD3Tokenizer, sd3_clip.sd3_clip(t5=False)),
    "sd3_g_and_t5": (sd3_clip.SD3Tokenizer, sd3_clip.sd3_clip(clip_l=False)),
    "sd3_t5_only": (sd3_clip.SD3Tokenizer, sd3_clip.sd3_clip(clip_l=False, clip_g=False)),
    "flux": (flux.FluxTokenizer, flux.flux_clip()),
    "pixart_and_chroma": (pixart_t5.PixArtTokenizer, pixart_t5.pixart_te()),
    "klein": (flux.KleinTokenizer, flux.klein_te()),
    "z_image": (z_image.ZImageTokenizer, z_image.te()),
    "qwen_image": (qwen_image.QwenImageTokenizer, qwen_image.te()),
    "anima": (anima.AnimaTokenizer, anima.te()),
    "lumina2": (lumina2.LuminaTokenizer, lumina2.te()),
    "flux2_dev": (flux.Flux2Tokenizer, flux.flux2_te()),
}
# Encoders of which the pack has no record, by the host's file: tokenizer, and what makes the encoder's class.
OTHERS = {
    "krea2": ("Krea2Tokenizer", "te", {}),
    "joyimage": ("JoyImageTokenizer", "te", {}),
    "longcat_image": ("LongCatImageTokenizer", "te", {}),
    "hunyuan_image": ("HunyuanImageTokenizer", "te", {"byt5": False}),
    "kandinsky5": ("Kandinsky5TokenizerImage", "te", {}),
    "ovis": ("OvisTokenizer", "te", {}),
    "pixeldit": ("PixelDiTGemma2Tokenizer", "pixeldit_te", {}),
    "hidream": ("HiDreamTokenizer", "hidream_clip", {"clip_l": False, "clip_g": False, "llama": False}),
    "gpt_oss": ("LensTokenizer", "lens_te", {}),
}
GPT_OSS = LLM | {"num_hidden_layers": 2, "num_local_experts": 2, "num_experts_per_tok": 1}


def classes(family):
    if family in FAMILIES:
        return FAMILIES[family]
    module, (tokenizer, factory, options) = importlib.import_module(f"comfy.text_encoders.{family}"), OTHERS[family]
    return getattr(module, tokenizer), getattr(module, factory)(**options)


@cache
def small_clip(family, embeddings=None):
    tokenizer, encoder = classes(family)
    configs = CONFIGS | {"t5xxl": CONFIGS["t5xxl"] | {"d_model": 4096}} if family.startswith("sd3") else CONFIGS
    options = {f"{name}_model_config": config for name, config in configs.items()}
    if family == "gpt_oss":
        options |= {"gpt_oss_config": GPT_OSS, "selected_layers": (0, 1), "custom_operations": _PlainExperts}
    clip = comfy.sd.CLIP(
        ClipTarget(lambda **kwargs: _tokenizer(tokenizer, embeddings), encoder),
        model_options=options | {"dtype": torch.float32},
    )
    generator = torch.Generator().manual_seed(0)
    for name, weight in clip.cond_stage_model.named_parameters():
        if re.search(r"\.(out_proj|o_proj|o)\.", name):
            weight.data.zero_()
        elif weight.shape[-1:] == (4096,) and len(weight) > 30_000:
            # SD3 fixes T5's width. Overlapping rows keep its table small.
            weight.data = torch.randn(len(weight) + 4095, generator=generator).unfold(0, 4096, 1)
        elif ".visual." not in name:
            weight.data.normal_(generator=generator)
    return clip


@cache
def _tokenizer(tokenizer, embeddings):
    """Gemma's, Mistral's and GPT-OSS's vocabularies come inside their model files, so others stand in."""
    data = {}
    if tokenizer.__name__ == "LensTokenizer":
        data["tokenizer_json"] = (VOCABULARIES / "llama_tokenizer" / "tokenizer.json").read_bytes()
    if tokenizer.__name__ in ("LuminaTokenizer", "PixelDiTGemma2Tokenizer"):
        data["spiece_model"] = str(VOCABULARIES / "t5_pile_tokenizer" / "tokenizer.model")
    if tokenizer is flux.Flux2Tokenizer:
        data["mistral3_24b_tokenizer_class"] = _MistralStandIn
    return tokenizer(embedding_directory=embeddings, tokenizer_data=data)


class _PlainExperts(comfy.ops.manual_cast):
    """The host's experts get their weights from a quantised file only."""

    class MoEExperts(torch.nn.Module):
        def __init__(self, num_experts, in_features, out_features, **_):
            super().__init__()
            self.banks = torch.nn.Parameter(torch.empty(num_experts, in_features, out_features), requires_grad=False)

        def bank_resident(self, _input):
            return nullcontext(self)

        def expert_linear(self, x, expert):
            return x @ self.banks[expert]


class _MistralStandIn(sd1_clip.SDTokenizer):
    """A start token, no end token and no right padding, as Flux.2's has, over the host's Llama 3 vocabulary."""

    def __init__(self, **kwargs):
        super().__init__(
            str(VOCABULARIES / "llama_tokenizer"),
            tokenizer_class=PreTrainedTokenizerFast,
            has_end_token=False,
            pad_to_max_length=False,
            max_length=10**8,
            pad_token=11,
            pad_left=True,
            **kwargs,
        )
