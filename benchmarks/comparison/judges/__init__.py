"""The judges by name. All but `pixel` download weights, and import torch only when they first score."""

from collections.abc import Callable

from ..records import Judge
from .detector import DetectorJudge
from .pixel import PixelJudge
from .questions import QuestionJudge
from .similarity import CaptionJudge, ClipJudge

JUDGES: dict[str, Callable[[], Judge]] = {
    judge.name: judge for judge in (PixelJudge, QuestionJudge, DetectorJudge, ClipJudge, CaptionJudge)
}
# Beyond ComfyUI's own. A test holds the `judges` extra of pyproject.toml to this: Python 3.10 cannot read TOML.
REQUIREMENTS: tuple[str, ...] = ("timm",)
