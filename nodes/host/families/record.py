"""What the pack must know of a model family."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from torch import nn

from ....conform_core.settings import Calibration, Mode
from ..probe import Tap


@dataclass(frozen=True)
class Family:
    name: str
    configs: tuple[str, ...]  # names of ComfyUI's model config classes
    taps: Callable[[nn.Module], Sequence[Tap]]  # the layers that paper mode reads, in running order
    fast_layers: int  # fast mode reads this many of them
    blocks: Callable[[nn.Module], Sequence[nn.Module]]  # recomputed when memory is short
    auto: Mode = "fast"
    calibration: Calibration = field(default_factory=Calibration)

    def taps_for(self, network: nn.Module, mode: Mode) -> Sequence[Tap]:
        return self.taps(network)[: self.fast_layers if mode == "fast" else None]
