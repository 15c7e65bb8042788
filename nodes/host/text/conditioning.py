"""How a prompt's scene travels inside its conditioning: as positions along the token axis, and what stood there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ....conform_core.scene import Scene

SCENE_KEY = "conform_scene"
FINGERPRINT_KEY = "conform_fingerprint"
# In trained encoders, more words after a token move it by about 0.2, and another word in its place by 0.4 or more.
SAME_WORD = 0.35
# After Token Groups nothing is encoded again, so a token that has moved was mixed with another.
STILL_LEADS = 0.2


def scene_of(options: Mapping[str, Any]) -> Scene[int]:
    """Of one conditioning entry. Without Token Groups, it is empty."""
    return options.get(SCENE_KEY, Scene())


def is_worth_guiding(entry: Mapping[str, Any]) -> bool:
    """A subject with a region to itself is one of several, so its parts are guided too."""
    scene = scene_of(entry)
    return scene.can_be_guided or (is_regional(entry) and scene.has_parts_to_bind)


def is_regional(entry: Mapping[str, Any]) -> bool:
    return "mask" in entry or "area" in entry


def untimed(entry: Mapping[str, Any]) -> dict[str, Any]:
    """A guider's entry, active at every noise level."""
    return {name: value for name, value in entry.items() if name not in ("timestep_start", "timestep_end")}


def is_doubled(tensor: Tensor) -> bool:
    """NegPiP follows each token with a copy for the values, negated where its weight is negative."""
    return torch.equal(tensor[:, ::2].abs(), tensor[:, 1::2].abs())


def token_vectors(tensor: Tensor, options: Mapping[str, Any]) -> Tensor:
    """A unit vector for each key that the model makes of one entry: (token, width)."""
    if "t5xxl_ids" in options:  # Anima's adapter makes one key of each T5 id
        vectors = torch.outer(options["t5xxl_ids"].cpu().flatten().double(), torch.arange(1.0, 65).sqrt()).sin()
    else:
        vectors = tensor[0, :: 1 + is_doubled(tensor)].cpu()
    return F.normalize(vectors.float(), dim=-1)


def without_tokens(tensor: Tensor, options: Mapping[str, Any], positions: Sequence[int]) -> list[Any]:
    """An entry in which these tokens say nothing, and the others keep their places."""
    if "t5xxl_ids" in options:
        return [tensor, {**options, "t5xxl_ids": options["t5xxl_ids"].index_fill(-1, torch.tensor(positions), 0)}]
    blanked = tensor.unflatten(1, (-1, 1 + is_doubled(tensor))).clone()
    blanked[:, list(positions)] = blanked.mean(1, keepdim=True)
    return [blanked.flatten(1, 2), dict(options)]


def key_count(entry: Mapping[str, Any]) -> int:
    """How many keys the model makes of an entry, as a guider holds it."""
    return len(token_vectors(entry["cross_attn"], entry))


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """What the text encoder made of the grouped tokens, by which they are known again."""

    positions: Tensor
    vectors: Tensor
    spreads: Tensor  # each one's usual distance to the prompt's other tokens, which differs much between encoders
    length: int  # of the token axis that they were found on

    @classmethod
    def of(cls, tokens: Tensor, positions: list[int]) -> "Fingerprint":
        spreads = torch.cdist(tokens[positions], tokens).quantile(0.5, dim=1).clamp(min=0.1)
        return cls(torch.tensor(positions), tokens[positions], spreads, len(tokens))

    def offset_in(self, tokens: Tensor, offsets: range, most: float = SAME_WORD) -> int | None:
        """Of `offsets`, the one at which all the grouped tokens stand among `tokens`."""
        first, last = int(self.positions.min()), int(self.positions.max())
        fitting = torch.tensor([at for at in offsets if -first <= at < len(tokens) - last])
        if not len(fitting) or tokens.shape[1] != self.vectors.shape[1]:
            return None
        differences = torch.cdist(self.vectors, tokens) / self.spreads[:, None]  # about 1 between unrelated tokens
        # A token that is far more like another of the grouped ones, as when two colours are swapped, is that one.
        differences = differences.where(differences < 2 * differences.amin(0) + 0.05, 1)
        difference, best = differences.gather(1, self.positions[:, None] + fitting).amax(0).min(0)
        return int(fitting[best]) if difference < most else None


def holds_its_words(entry: Mapping[str, Any]) -> bool:
    """Whether the nodes after Token Groups have left the grouped tokens of a guider's entry where they were."""
    if (fingerprint := entry.get(FINGERPRINT_KEY)) is None:
        return True
    tokens = token_vectors(entry["cross_attn"], entry)
    if tokens.shape[1] != fingerprint.vectors.shape[1]:  # an adapter that widens each token keeps their order
        return len(tokens) == fingerprint.length
    return fingerprint.offset_in(tokens, range(1), STILL_LEADS) is not None


def was_lengthened(entry: Mapping[str, Any]) -> bool:
    return FINGERPRINT_KEY in entry and key_count(entry) > entry[FINGERPRINT_KEY].length
