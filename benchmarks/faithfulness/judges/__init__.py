"""The judges by name. All but `toy` download weights, and import torch only when they first score."""

import tomllib
from collections.abc import Callable

from harness.host import ROOT

from ..records import Judge
from .detector import DetectorJudge
from .questions import QuestionJudge
from .similarity import CaptionJudge, ClipJudge
from .toy import ToyJudge

JUDGES: dict[str, Callable[[], Judge]] = {
    judge.name: judge for judge in (ToyJudge, QuestionJudge, DetectorJudge, ClipJudge, CaptionJudge)
}
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
REQUIREMENTS: list[str] = PROJECT["optional-dependencies"]["judges"]  # beyond ComfyUI's own
