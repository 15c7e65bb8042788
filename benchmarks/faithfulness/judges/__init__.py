"""The judges by name. All but `toy` download weights, and import torch only when they first score."""

from collections.abc import Callable

from ..records import Judge
from .detector import DetectorJudge
from .questions import QuestionJudge
from .similarity import CaptionJudge, ClipJudge
from .toy import ToyJudge

JUDGES: dict[str, Callable[[], Judge]] = {
    judge.name: judge for judge in (ToyJudge, QuestionJudge, DetectorJudge, ClipJudge, CaptionJudge)
}
# Beyond ComfyUI's own. A test holds the `judges` extra of pyproject.toml to this: Python 3.10 cannot read TOML.
REQUIREMENTS: tuple[str, ...] = ("timm",)
