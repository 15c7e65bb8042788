"""Text on pictures, in the font that Pillow carries."""

import unicodedata

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

LONGEST_LABEL = 32


def numbered(group: int, label: str) -> str:
    """The font has plain Latin letters only, so the group's number stands for whatever it lacks."""
    plain = " ".join(unicodedata.normalize("NFKD", label).encode("ascii", "ignore").decode().split())
    return f"{group + 1}  {plain if len(plain) <= LONGEST_LABEL else plain[: LONGEST_LABEL - 3] + '...'}".strip()


def with_label(picture: Tensor, group: int, label: str) -> Tensor:
    """A (height, width, RGB) picture with the group's name in its top left corner."""
    drawn = Image.fromarray(picture.clamp(0, 1).mul(255).round().byte().numpy())
    size = max(10, min(drawn.size) // 18)
    font = ImageFont.load_default(size)
    text = numbered(group, label)
    ImageDraw.Draw(drawn).text((size // 2, size // 3), text, "white", font, stroke_width=size // 8, stroke_fill="black")
    return torch.from_numpy(np.array(drawn)) / 255
