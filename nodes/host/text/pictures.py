"""Finds a prompt in a conditioning that an edit node encoded behind pictures, or behind its own system prompt."""

from collections.abc import Sequence

import comfy.sd
import torch
import torch.nn.functional as F
from torch import Tensor

# Tokens on either side of a word that are compared with it, so that a repeated word is told from its twin.
NEIGHBOURS = 2
# The words' mean cosine. Two prompts of like grammar line up as well, but their words are less alike than this.
LEAST_LIKENESS = 0.6


def shift_behind_pictures(clip: comfy.sd.CLIP, own: Tensor, given: Tensor, positions: Sequence[int]) -> int | None:
    """What to add to `positions` in `own`, the text's plain encoding, to find them in `given`. None if it lacks them.

    Edit nodes put the prompt last. The pictures colour every token after them, so no row is equal to its plain one.
    But if the text is the same, each word's stretch is most like the stretch as far from the other's end.
    """
    shift = given.shape[1] - own.shape[1]
    sees_pictures = any(name.endswith(".visual") for name, _ in clip.cond_stage_model.named_modules())
    if not sees_pictures or shift < 0 or not positions or own.shape[2] != given.shape[2]:
        return None
    likeness = _features(own[0]) @ _features(given[0, shift:]).T
    stretches = F.conv2d(likeness[None], torch.eye(2 * NEIGHBOURS + 1)[None, None], padding=NEIGHBOURS)[0]
    is_aligned = all(stretches[at].argmax() == at for at in positions)
    return shift if is_aligned and likeness.diagonal()[list(positions)].mean() > LEAST_LIKENESS else None


def _features(rows: Tensor) -> Tensor:
    """Without what all tokens share, and with no channel louder than the rest."""
    rows = F.normalize(rows.float().cpu())
    return F.normalize(F.normalize(rows - rows.mean(0), dim=0))
