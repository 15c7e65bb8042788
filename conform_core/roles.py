"""A scene as matrices that pick each subject's and each part's maps out of the maps of all its words."""

from collections.abc import Iterable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from .scene import Scene


def summed(maps: Tensor, rows: Tensor) -> Tensor:
    """(..., token, height, width) maps to one map for each of `rows`, which weigh the tokens."""
    return (rows.to(maps.dtype) @ maps.flatten(-2)).unflatten(-1, maps.shape[-2:])


class Roles:
    """Each matrix has a column for each of `scene.words`. Rows that average add up to 1; the others hold 0 or 1."""

    def __init__(self, scene: Scene[int], device: torch.device | str = "cpu") -> None:
        self.scene = scene = scene.numbered()
        self.words = len(scene.words)
        subjects = scene.subjects
        phrases = [phrase for subject in subjects for phrase in subject.phrases]
        parts = [(n, part) for n, subject in enumerate(subjects) for part in subject.parts]
        # An owner that the prompt does not name is where its parts are.
        owners = [(n, row) for n, s in enumerate(subjects) for row in [[w] for w in s.owner.words] or [list(s.nouns)]]
        self.has_pairs = len(owners) > len(subjects)

        def marking(rows: Iterable[Sequence[int]]) -> Tensor:
            marks = [[word in row for word in range(self.words)] for row in rows]
            return torch.tensor(marks, dtype=torch.float32, device=device).reshape(-1, self.words)

        def averaging(rows: Iterable[Sequence[int]]) -> Tensor:
            return F.normalize(marking(rows), p=1)

        def labels(values: Iterable[int]) -> Tensor:
            return torch.tensor(list(values), dtype=torch.long, device=device)

        with torch.inference_mode(False):
            self.subjects = averaging(subject.nouns for subject in subjects)
            self.subject_words = marking(subject.words for subject in subjects)
            self.descriptions = marking([w for w in s.words if w not in s.nouns] for s in subjects)
            self.phrases = averaging(phrase.words for phrase in phrases)
            self.nouns = marking(phrase.nouns for phrase in phrases)
            self.attributes = marking(phrase.attributes for phrase in phrases)
            self.owner_words, self.owner_labels = averaging(row for _, row in owners), labels(n for n, _ in owners)
            self.part_words = marking((word,) for _, part in parts for word in part.words)
            self.part_labels = labels(n for n, (_, part) in enumerate(parts) for _ in part.words)
            self.part_owners = labels(n for n, part in parts for _ in part.words)
