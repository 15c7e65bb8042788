"""Losses on attention maps. Each gives one value per picture."""

import torch
import torch.nn.functional as F
from torch import Tensor


def info_nce(maps: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """CONFORM's contrastive loss, averaged over ordered pairs of distinct maps that share a label."""
    features = F.normalize(maps.flatten(2), dim=-1)
    similarity = features @ features.mT / temperature
    same_group = labels[:, None] == labels
    negatives = similarity.masked_fill(same_group, -torch.inf).logsumexp(-1, keepdim=True)
    pairs = same_group & ~torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    return (F.softplus(negatives - similarity) * pairs).sum((1, 2)) / pairs.sum()
