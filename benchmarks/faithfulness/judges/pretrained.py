"""Loads a transformers model, and feeds it pictures."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from PIL.Image import Image

from ..records import BenchmarkError

BATCH = 8


@dataclass(frozen=True)
class Pretrained:
    model: Any
    processor: Any

    def batches(self, pictures: Sequence[Image]) -> Iterator[Any]:
        for start in range(0, len(pictures), BATCH):
            batch = [picture.convert("RGB") for picture in pictures[start : start + BATCH]]
            yield self.processor(images=batch, return_tensors="pt").to(self.model.device)

    def tokens(self, texts: Sequence[str]) -> Any:
        """Cut to the length that the model can read."""
        longest = self.model.config.text_config.max_position_embeddings
        tokens = self.processor.tokenizer(
            list(texts), padding=True, truncation=True, max_length=longest, return_tensors="pt"
        )
        return tokens.to(self.model.device)


@cache  # judges share models
def load(architecture: str, name: str) -> Pretrained:
    """`architecture` is a class of transformers, and `name` a model on the Hugging Face Hub or a folder."""
    import torch
    import transformers

    try:
        model = getattr(transformers, architecture).from_pretrained(name)
        processor = transformers.AutoProcessor.from_pretrained(name)
    except (OSError, ValueError, ImportError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise BenchmarkError(
            f"{name} could not be loaded ({cause}). Check that huggingface.co can be reached and that the judges' "
            "requirements are installed, or choose other judges."
        ) from error
    device = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else "cpu"
    # Frozen weights build no graph, so no caller needs no_grad.
    return Pretrained(model.to(device, torch.float32).requires_grad_(False), processor)
