"""Each transformer family as a tiny model of the host's class, with a prompt from its real tokenizer."""

from dataclasses import dataclass, field
from functools import cache

import comfy.supported_models
import torch
from comfy_extras.nodes_model_patch import UsoStyleProjectorPatch
from comfyui_conform.nodes.host.text.conditioning import SCENE_KEY
from comfyui_conform.nodes.token_groups import ConformTokenGroups
from text_encoders import small_clip

from harness.random_models import seeded
from harness.random_transformers import DESIGNS, random_latent, random_transformer


def references(name):
    return {"reference_latents": [random_latent(name, (2, 3), seed="one"), random_latent(name, (4, 2), seed="two")]}


def style_tokens(model):
    class Projector:
        def model(self, image):
            return image

    patch = UsoStyleProjectorPatch(Projector(), seeded("style", (1, 5, 64)))
    model = model.clone()
    model.set_model_post_input_patch(lambda inputs: patch(inputs))
    return model


@dataclass(frozen=True)
class Case:
    design: str
    encoder: str
    extras: dict = field(default_factory=dict)
    patch: object = lambda model: model
    batch: int = 2

    def model(self):
        return self.patch(tiny_model(self.design))

    @property
    def patch_size(self):
        return DESIGNS[self.design].patch

    def noise(self, grid=None):
        return random_latent(self.design, grid, self.batch)

    def prompt(self, first="red cat", second="blue dog"):
        """The small encoder's tokens, each widened on its own to what the model takes."""
        text, groups = f"a {first} and a {second}", f"{first}\n{second}"
        [(states, options)] = ConformTokenGroups.execute(small_clip(self.encoder), text, groups)[0]
        wide = torch.layer_norm(states[..., :16], [16]) @ seeded("widen", (16, DESIGNS[self.design].text_width)) / 4
        # The node's other marks describe the narrow vectors.
        options = {name: value for name, value in options.items() if name == SCENE_KEY or "conform" not in name}
        return [[wide, options | {"pooled_output": seeded("pooled", (1, 2048))} | self.extras]]


@cache
def tiny_model(design):
    model = random_transformer(design)
    with torch.inference_mode():
        for name, weight in model.model.named_parameters():
            if design == "krea2" and name.endswith(".scale"):
                weight -= 1  # its norms store their scale less one
    return model


def redux_mask(text_tokens):
    """As Apply Style Model's attention bias gives it: the picture is one token, for the model to enlarge."""
    return {"attention_mask": seeded("bias", (1, text_tokens + 1, text_tokens + 1)), "attention_mask_img_shape": (1, 1)}


AT_TIME_ZERO = {"reference_latents_method": "index_timestep_zero"}
PADDED = {"attention_mask": torch.tensor([[1] * 10 + [0] * 2])}
CASES = {
    "SD3": Case("sd3", "sd3_no_t5"),
    "SD3.5": Case("sd3.5-medium", "sd3"),
    "Flux.1 dev": Case("flux", "flux"),
    "Flux.1 schnell": Case("schnell", "flux"),
    "Flux.1 Kontext": Case("flux", "flux", references("flux")),
    "Flux.1 with an attention bias": Case("flux", "flux", redux_mask(256)),
    "Flux.1 with style tokens": Case("flux", "flux", patch=style_tokens, batch=1),
    "Flux.2": Case("flux2", "flux2_dev"),
    "Klein with references": Case("klein", "klein", references("klein") | AT_TIME_ZERO),
    "Chroma": Case("chroma", "pixart_and_chroma"),
    "Chroma Radiance": Case("radiance", "pixart_and_chroma"),
    "Qwen-Image": Case("qwen-image", "qwen_image", PADDED),
    "Qwen-Image with references": Case("qwen-image", "qwen_image", references("qwen-image") | AT_TIME_ZERO),
    "Lumina 2": Case("lumina2", "lumina2"),
    "Z-Image": Case("z-image", "z_image"),
    "Z-Image with references": Case("z-image", "z_image", references("z-image")),
    "Anima": Case("anima", "anima"),
    "PixArt": Case("pixart", "pixart_and_chroma"),
}
if hasattr(comfy.supported_models, "Krea2"):
    CASES["Krea 2"] = Case("krea2", "krea2")
    CASES["Krea 2 with references"] = Case("krea2", "krea2", references("krea2") | AT_TIME_ZERO)
