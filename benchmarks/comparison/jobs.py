"""The work of a comparison, cut into jobs."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from harness.server import Prompt

from .arms import graph_for
from .models import Sampling
from .records import Case


@dataclass(frozen=True)
class Job:
    arm: str
    case: Case
    seeds: range
    sampling: Sampling

    def graph(self) -> Prompt:
        return graph_for(self.arm, self.case, self.seeds, self.sampling)

    @cached_property
    def key(self) -> str:
        """Follows from all that decides the pictures, so that a changed command reuses just those that still hold."""
        return hashlib.sha256(json.dumps([self.arm, self.case.text, self.graph()]).encode()).hexdigest()[:20]


def blocks_of(cases: Sequence[Case], seeds: int, arms: Sequence[str], sampling: Sampling) -> list[list[Job]]:
    """A block is every arm on one prompt and one batch of seeds. One server draws it, so that its times compare."""
    blocks: list[list[Job]] = []
    for case in cases:
        for start in range(0, seeds, sampling.batch):
            batch = range(start, min(start + sampling.batch, seeds))
            # A block's first job also pays for encoding the prompt, so the arms take turns at it.
            first = len(blocks) % len(arms)
            blocks.append([Job(arm, case, batch, sampling) for arm in (*arms[first:], *arms[:first])])
    return blocks
