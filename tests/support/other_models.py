"""Narrow models of the host's other text-to-image classes, of which the pack has no record."""

from dataclasses import dataclass, field

import comfy.supported_models
import torch

from harness.random_models import patcher_for, seeded, with_groups
from harness.random_transformers import ANIMA, FLUX, TINY_FLUX, TINY_Z_IMAGE, Z_IMAGE, quick_when_large

TOKENS, WIDTH = 12, 32
GRID = (3, 5)
GROUPS = [[2, 3], [6, 7]]


@dataclass(frozen=True)
class Other:
    config: str
    layout: dict
    patch_size: int = 2
    extras: dict = field(default_factory=dict)
    references: bool = False
    tokens: int = TOKENS

    def model(self):
        config = getattr(comfy.supported_models, self.config)
        config = config(config.unet_config | self.layout)
        config.unet_config |= self.layout  # some classes put the released sizes back
        config.set_inference_dtype(torch.float32, None)
        return patcher_for(config, quick_when_large)

    def noise(self, grid=GRID, seed="noise"):
        latent_format = getattr(comfy.supported_models, self.config).latent_format
        frames = (1,) * (latent_format.latent_dimensions - 2)
        return seeded(seed, (1, latent_format.latent_channels, *frames, *(side * self.patch_size for side in grid)))

    def prompt(self, first=None, second=None):
        """Naming a group changes its words. They trade places, since HunyuanImage reads the mean of all."""
        text = seeded("prompt", (1, self.tokens, WIDTH))
        for group, other_words in zip(GROUPS, (first, second), strict=True):
            if other_words:
                text[:, group] = text[:, group[::-1]]
        extras = {"pooled_output": seeded("pooled", (1, WIDTH))} | self.extras
        if self.references:
            extras["reference_latents"] = [self.noise((2, 3), "reference")]
        return with_groups([[text, extras]], GROUPS)


HEADS = {"num_attention_heads": 2, "attention_head_dim": 32}
ROPE = (8, 12, 12)
PADDED = {"attention_mask": torch.tensor([[1] * 10 + [0] * 2])}
WHOLE = {"attention_mask": torch.ones(1, TOKENS, dtype=torch.long)}
OMNIGEN = {"hidden_size": 64, "num_layers": 3, "num_refiner_layers": 1, "num_attention_heads": 2, "num_kv_heads": 1}
OMNIGEN |= {"multiple_of": 16, "axes_dim_rope": ROPE}
HUNYUAN = {"in_channels": 64, "out_channels": 64, "patch_size": [1, 1], "context_in_dim": WIDTH, "hidden_size": 64}
HUNYUAN |= {"mlp_ratio": 2.0, "num_heads": 2, "depth": 2, "depth_single_blocks": 2, "axes_dim": [16, 16], "theta": 256}
HUNYUAN |= dict.fromkeys(["qkv_bias", "byt5"], True) | {"vision_in_dim": None}
HUNYUAN |= dict.fromkeys(["guidance_embed", "meanflow", "meanflow_sum", "use_cond_type_embedding"], False)
HIDREAM = HEADS | {"patch_size": 2, "in_channels": 16, "num_layers": 2, "num_single_layers": 2, "text_emb_dim": WIDTH}
HIDREAM |= {"caption_channels": [WIDTH, WIDTH], "axes_dims_rope": ROPE, "llama_layers": [0, 1, 1, 1]}
KANDINSKY = {"in_text_dim": WIDTH, "in_text_dim2": WIDTH, "time_dim": 32, "model_dim": 64, "ff_dim": 64}
KANDINSKY |= {"num_text_blocks": 1, "num_visual_blocks": 3, "axes_dims": ROPE}
PIXEL_DIT = {"num_groups": 2, "hidden_size": 64, "pixel_hidden_size": 4, "pixel_attn_hidden_size": 32}
PIXEL_DIT |= {"pixel_num_groups": 2, "patch_depth": 3, "pixel_depth": 1, "txt_embed_dim": WIDTH}
Z_PIXELS = Z_IMAGE | TINY_Z_IMAGE | {"in_channels": 3, "patch_size": 8, "n_layers": 2, "cap_feat_dim": WIDTH}
Z_PIXELS |= {"decoder_hidden_size": 16, "decoder_num_res_blocks": 1, "n_refiner_layers": 1}
COSMOS = ANIMA | {"model_channels": 64, "num_blocks": 3, "num_heads": 2, "crossattn_emb_channels": WIDTH}
HYDIT = {"hidden_size": 64, "num_heads": 2, "depth": 4, "text_states_dim": WIDTH, "text_states_dim_t5": WIDTH}
HYDIT |= {"text_len": TOKENS, "text_len_t5": 6}
MT5 = {"conditioning_mt5xl": seeded("mt5", (1, 6, WIDTH)), "attention_mask_mt5xl": torch.ones(1, 6)}
CASCADE = {"c_cond": 32, "c_hidden": [32, 32], "nhead": [2, 2], "blocks": [[1, 1], [1, 1]]}
CASCADE |= {"c_clip_text": WIDTH, "c_clip_text_pooled": WIDTH}

GUIDED = {
    "AuraFlow": Other(
        "AuraFlow",
        {"dim": 64, "global_conddim": 64, "n_layers": 4, "n_double_layers": 2, "n_heads": 2, "cond_seq_dim": WIDTH},
    ),
    "Boogu": Other(
        "Boogu",
        OMNIGEN | {"num_double_stream_layers": 1, "instruction_feat_dim": WIDTH},
        extras=WHOLE,
        references=True,
    ),
    "Cosmos Predict2": Other("CosmosT2IPredict2", COSMOS),
    "ERNIE-Image": Other(
        "ErnieImage",
        {"hidden_size": 64, "num_attention_heads": 2, "num_layers": 3, "ffn_hidden_size": 64}
        | {"text_in_dim": WIDTH, "rope_axes_dim": ROPE},
        patch_size=1,
    ),
    "HiDream-I1": Other("HiDream", HIDREAM, extras={"conditioning_llama3": seeded("llama", (1, 2, 5, WIDTH))}),
    "HunyuanDiT": Other("HunyuanDiT", HYDIT, extras=PADDED | MT5),
    "HunyuanImage 2.1": Other("HunyuanImage21", HUNYUAN, 1, {"conditioning_byt5small": seeded("glyphs", (1, 3, 1472))}),
    "Ideogram 4": Other(
        "Ideogram4",
        HEADS
        | {"num_layers": 3, "intermediate_size": 64, "adaln_dim": 16}
        | {"llm_features_dim": WIDTH, "mrope_section": [6, 5, 5]},
        patch_size=1,
        extras=PADDED,
    ),
    "JoyImage": Other(
        "JoyImage",
        {"hidden_size": 64, "num_attention_heads": 2, "text_dim": WIDTH, "num_layers": 3, "rope_dim_list": ROPE},
        references=True,
    ),
    # With as many tokens as the picture has, its self-attention is the size of its cross-attention.
    "Kandinsky 5": Other("Kandinsky5Image", KANDINSKY, tokens=15),
    "Lens": Other("Lens", HEADS | {"num_layers": 3, "enc_hidden_dim": 8, "axes_dims_rope": ROPE}, 1, PADDED),
    "LongCat-Image": Other(
        "LongCatImage", FLUX | TINY_FLUX | {"context_in_dim": WIDTH, "vec_in_dim": None, "txt_ids_dims": [1, 2]}
    ),
    "Mage-Flow": Other(
        "MageFlow", HEADS | {"num_layers": 3, "joint_attention_dim": WIDTH, "axes_dims_rope": ROPE}, 1, references=True
    ),
    "OmniGen2": Other("Omnigen2", OMNIGEN | {"text_feat_dim": WIDTH}, extras=WHOLE, references=True),
    "PixelDiT": Other("PixelDiTT2I", PIXEL_DIT, patch_size=16),
    "Wan 2.1, one frame": Other(
        "WAN21_T2V", {"dim": 64, "ffn_dim": 64, "text_dim": WIDTH, "num_heads": 2, "num_layers": 3}
    ),
    "Z-Image in pixels": Other("ZImagePixelSpace", Z_PIXELS, patch_size=8),
}
O1 = {"hidden_size": 128, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 1}
O1 |= {"num_key_value_heads": 1}
REFUSED = {
    "Stable Cascade": Other("Stable_Cascade_C", CASCADE),
    "HiDream-O1": Other(
        "HiDreamO1",
        {"text_config_overrides": O1, "vision_config_overrides": {"depth": 0, "hidden_size": 16, "num_heads": 1}},
        patch_size=32,
        extras={"text_input_ids": torch.arange(100, 100 + TOKENS)[None]},
    ),
}


def in_this_host(others):
    return {name: other for name, other in others.items() if hasattr(comfy.supported_models, other.config)}
