"""Losses on attention maps of shape (batch, token or group, height, width). Each gives one value per picture."""

import torch
import torch.nn.functional as F
from torch import Tensor

FLOOR = 1e-5
STRONG = 0.5  # of a map's range: A-STAR's mask. Its method gives no number.


def info_nce(maps: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """CONFORM's contrastive loss, averaged over ordered pairs of distinct maps that share a label."""
    features = F.normalize(maps.flatten(2), dim=-1)
    similarity = features @ features.mT / temperature
    same_group = labels[:, None] == labels
    negatives = similarity.masked_fill(same_group, -torch.inf).logsumexp(-1, keepdim=True)
    pairs = same_group & ~torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    return (F.softplus(negatives - similarity) * pairs).sum((1, 2)) / pairs.sum()


def distribution(maps: Tensor) -> Tensor:
    """Flattened maps that each add up to 1."""
    return F.normalize(maps.flatten(-2), p=1, dim=-1, eps=1e-30)


def disowned(words: Tensor, subjects: Tensor, owners: Tensor) -> Tensor:
    """The cross-entropy of whose ground each word's map lies on, against its owner."""
    ground = F.normalize(distribution(subjects), p=1, dim=1, eps=1e-30)
    return -(torch.linalg.vecdot(distribution(words), ground[:, owners]) + FLOOR).log().mean(1)


def peaks(maps: Tensor) -> Tensor:
    return maps.amax((-2, -1), keepdim=True)


def attend_and_excite(nouns: Tensor) -> Tensor:
    """How far the most neglected subject's peak is from 1."""
    return 1 - peaks(nouns).amin((1, 2, 3))


def total_variation(maps: Tensor) -> Tensor:
    """The mean step between neighbours down, plus that across: (batch, group)."""
    down, across = (maps.diff(dim=axis).abs().flatten(2) for axis in (-2, -1))
    return down.sum(-1) / max(down.shape[-1], 1) + across.sum(-1) / max(across.shape[-1], 1)


def jensen_shannon(p: Tensor, q: Tensor) -> Tensor:
    p, q = distribution(p), distribution(q)
    middle = (p + q) / 2
    return (p * (p / middle).log() + q * (q / middle).log()).sum(-1) / 2


def divide_and_bind(nouns: Tensor, attributes: Tensor, binding: Tensor) -> Tensor:
    """The worst subject's divergence from its attributes, times its `binding` weight, less its total variation."""
    variation = total_variation(nouns)
    attributes = attributes * (peaks(nouns) / peaks(attributes).clamp(min=FLOOR))
    p, q = (maps.flatten(2).softmax(-1).view_as(maps) for maps in (nouns, attributes))
    background = peaks(p) * torch.where(variation < 0.1, 0.3, 0.2)[..., None, None]
    divergence = jensen_shannon((p - background).relu() + FLOOR, (q - background).relu() + FLOOR)
    return (binding * divergence - variation).amax(1)


def unit_range(maps: Tensor) -> Tensor:
    """Flattened maps that run from 0 to 1."""
    raised = maps + peaks(-maps)
    return F.normalize(raised.flatten(2), p=torch.inf, dim=-1)


def overlap(p: Tensor, q: Tensor) -> Tensor:
    return torch.minimum(p, q).sum(-1) / (p + q).sum(-1).clamp(min=FLOOR)


def a_star(nouns: Tensor, previous: Tensor | None) -> Tensor:
    """The overlap of each pair of subjects, plus each one's failure to overlap where it was strong a step ago."""
    maps = unit_range(nouns)
    segregation = overlap(maps[:, :, None], maps[:, None]).triu(1).sum((1, 2))
    if previous is None:
        return segregation
    strong = (unit_range(previous) >= STRONG).to(maps.dtype)
    return segregation + (1 - overlap(maps, strong)).sum(1)
