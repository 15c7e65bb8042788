"""The judges by name. Only `pixel` runs without downloaded weights."""

from collections.abc import Callable

from ..records import Judge
from .pixel import PixelJudge

JUDGES: dict[str, Callable[[], Judge]] = {"pixel": PixelJudge}
REQUIREMENTS: tuple[str, ...] = ("timm",)
