"""What the pack must know of a model family."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch import nn

from .listener import Tap


class BlockMemory(NamedTuple):
    """How many numbers one picture puts into a block, and how many the block keeps for the backward pass."""

    block: nn.Module
    inputs: float
    kept: float


@dataclass(frozen=True)
class Family:
    name: str  # of ComfyUI's config class
    taps: Callable[[nn.Module], Sequence[Tap]]  # every call in which the picture attends to the prompt, in order
    paper_taps: Callable[[nn.Module], Sequence[Tap]]  # those that paper mode reads
    blocks: Callable[[nn.Module], Sequence[nn.Module]]  # recomputed when memory is short
    loads: Callable[[nn.Module, int, int], Sequence[BlockMemory]]  # per block, from latent cells and text tokens
    is_measured: bool = False  # its taps work only once `measured` has tried the loaded model
    no_gradient: str | None = None  # why its weights can only be steered
    note: str = ""  # for the outcome, when the pack knows this model by measuring alone
    from_paper: bool = False  # SD1.x and SD2, on which paper mode was published
    boosted_below: float = 1.5  # as a CFG, which amplifies steering too. Both together draw stray subjects
    # From the prompt's length, the tokens beside the grouped ones that the softmax over tokens takes in.
    competitors: Callable[[int], Sequence[int]] = lambda _tokens: ()
