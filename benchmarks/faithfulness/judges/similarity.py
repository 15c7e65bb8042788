"""The paper's CLIP similarities (its section 4.2). They are weak: CLIP often disagrees with people."""

from collections.abc import Sequence
from typing import Any

from PIL.Image import Image

from ..english import plain_words
from ..records import Case, Measure
from .pretrained import Pretrained, load

CLIP = "openai/clip-vit-base-patch16"
CAPTIONER = "Salesforce/blip-image-captioning-base"
LONGEST_CAPTION = 30  # tokens


class ClipJudge:
    name = "clip"
    measures: tuple[Measure, ...] = (
        Measure("CLIP-full", "Weak: CLIP similarity of the picture and the whole prompt.", binary=False),
        Measure("CLIP-min", "Weak: the lowest CLIP similarity of the picture and one subject's phrase.", binary=False),
    )

    def __init__(self, model: str = CLIP) -> None:
        self.model = model

    def score(self, pictures: Sequence[Image], case: Case) -> list[dict[str, float]]:
        clip = load("CLIPModel", self.model)
        texts = _text_directions(clip, [case.text, *(subject.phrase for subject in case.subjects)])
        return [
            {"CLIP-full": full} | ({"CLIP-min": min(parts)} if parts else {})
            for batch in clip.batches(pictures)
            for full, *parts in (_picture_directions(clip, batch.pixel_values) @ texts.T).tolist()
        ]


class CaptionJudge:
    name = "caption"
    measures: tuple[Measure, ...] = (
        Measure(
            "caption similarity", "Weak: CLIP similarity of the prompt and BLIP's caption of the picture.", binary=False
        ),
    )

    def __init__(self, model: str = CAPTIONER, clip_model: str = CLIP) -> None:
        self.model, self.clip_model = model, clip_model

    def score(self, pictures: Sequence[Image], case: Case) -> list[dict[str, float]]:
        blip, clip = load("BlipForConditionalGeneration", self.model), load("CLIPModel", self.clip_model)
        captions = []
        for batch in blip.batches(pictures):
            written = blip.model.generate(batch.pixel_values, max_new_tokens=LONGEST_CAPTION, do_sample=False)
            captions += blip.processor.batch_decode(written, skip_special_tokens=True)
        texts = _text_directions(clip, [case.text, *captions])
        return [{"caption similarity": cosine} for cosine in (texts[1:] @ texts[0]).tolist()]


def _text_directions(clip: Pretrained, texts: list[str]) -> Any:
    tokens = clip.tokens([plain_words(text) for text in texts])
    return _unit(
        clip.model.text_projection(clip.model.text_model(tokens.input_ids, tokens.attention_mask).pooler_output)
    )


def _picture_directions(clip: Pretrained, pixels: Any) -> Any:
    return _unit(clip.model.visual_projection(clip.model.vision_model(pixels).pooler_output))


def _unit(vectors: Any) -> Any:
    return vectors / vectors.norm(dim=-1, keepdim=True)
