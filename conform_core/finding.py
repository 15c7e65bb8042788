"""Where a finished picture shows each subject and each part, and whether it does at all."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from .heads import Heads
from .pictures.heat_maps import stretch
from .roles import Roles, summed

PART_SHARPNESS = 8
LEAST_AGREEMENT = 0.25
# A word that moves the model's guess by less than this share of its error could seem absent by chance.
LEAST_EFFECT = 0.1


def phrase_maps(layers: Sequence[Tensor], roles: Roles) -> Tensor:
    """From layers as for `Heads` to (batch, phrase, height, width): each owner, and then its parts.

    The heads that tell subjects apart seldom know their parts. A part is read from those that put it on its owner.
    """
    heads = Heads(layers, roles.subjects)
    words = heads.mean()
    grounds = stretch(summed(words, roles.subjects)).flatten(2)
    maps = []
    for ground, subject in zip(grounds.unbind(1), roles.scene.subjects, strict=True):
        if subject.owner.words:
            maps.append(words[:, list(subject.owner.words)].mean(1))
        for part in subject.parts:
            shapes = F.normalize(heads.maps[:, :, list(part.words)].flatten(1, 2).flatten(2), p=1, dim=2)
            weights = (PART_SHARPNESS * (shapes @ ground[..., None]).clamp(min=1e-9).log()).softmax(1)
            maps.append((weights * shapes).sum(1).view_as(words[:, 0]))
    return torch.stack(maps, 1)


def is_missing(error_with: Tensor, error_without: Tensor, leeway: float = 1) -> Tensor:
    """From the errors of a model's guesses at a picture under heavy noise, with the word in the prompt and without.

    Attention cannot tell, since it always goes somewhere. But the word moves the guess towards pictures that show it.
    About all of that move is borne out by a picture that does, and none of it by one that does not.
    The last axis runs over the picture. A `leeway` above 1 also takes in words that may be missing.
    """
    move = error_without - error_with
    size = move.square().sum(-1)
    is_telling = size > (LEAST_EFFECT / leeway) ** 2 * error_without.square().sum(-1)
    return is_telling & (torch.linalg.vecdot(move, error_without) < leeway * LEAST_AGREEMENT * size)
