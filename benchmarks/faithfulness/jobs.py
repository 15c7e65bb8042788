"""The work cut into jobs, each with a folder that keeps its pictures and what is known of them."""

import hashlib
import json
import os
import re
import zlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from PIL import Image

from harness.host import ROOT
from harness.server import Prompt

from .arms import Arm, apply_arm
from .models import Model
from .records import Case

TOY_CODE = "nodes/host/demo_model.py", "demo/networks.py", "demo/sprites.py", "demo/world.py"
PACK_CODE = "conform_core/**/*", "nodes/**/*"
# What a node's pictures depend on, besides its inputs and ComfyUI. Plain ones outlast a change to the guidance.
CODE_OF = {
    "ConformDemoModel": (*TOY_CODE, "demo/weights.safetensors"),
    "BenchmarkToy": (*TOY_CODE, "benchmarks/faithfulness/custom_nodes/toy.py"),
    "BenchmarkRandomNudge": ("benchmarks/faithfulness/custom_nodes/random_nudge.py",),
    "BenchmarkStructureDiffusion": ("benchmarks/faithfulness/custom_nodes/structure.py",),
    "ConformTokenGroups": PACK_CODE,
    "ConformGuidance": PACK_CODE,
}


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:12]


@cache
def version_of(*patterns: str, root: Path = ROOT) -> str:
    files = sorted(path for pattern in patterns for path in root.glob(pattern) if "__pycache__" not in path.parts)
    return digest([zlib.crc32(path.read_bytes()) for path in files if path.is_file()])


def slug(text: str) -> str:
    return "-".join(re.findall(r"[a-z0-9_]+", text.lower()))[:60]


class Job:
    """One arm's pictures of one prompt and one batch. `seeds` number them among all of that prompt's."""

    def __init__(self, model: Model, arm: Arm, case: Case, seeds: range, batch: int, root: Path) -> None:
        self.model, self.arm, self.case, self.seeds, self.batch = model, arm, case, seeds, batch
        graph = self.graph(range(seeds.start, seeds.start + batch))
        code = [version_of(*CODE_OF.get(node["class_type"], ())) for node in graph.values()]
        host = version_of("comfyui_version.py", root=Path(os.environ["COMFYUI_PATH"]))
        self.key = digest(arm.name, graph, model.version, code, host)
        self.folder = root / f"{slug(case.text)}_" / f"{slug(arm.name)}_{self.key}"
        try:
            self.facts: dict[str, dict[str, Any]] = json.loads((self.folder / "facts.json").read_text())
        except (FileNotFoundError, ValueError):
            self.facts = {}

    def graph(self, seeds: range) -> Prompt:
        number, first = divmod(seeds.start, self.batch)
        # Each prompt has noise of its own, since the intervals take prompts as independent.
        seed = zlib.crc32(self.case.text.encode()) * 10**4 + number
        places = range(first, first + len(seeds)) if self.batch > 1 else None
        workflow = self.model.workflow.drawing(self.case.text, seed, places)
        apply_arm(self.arm, workflow, self.case)
        return workflow.nodes

    def path(self, seed: int) -> Path:
        return self.folder / f"{seed}.png"

    def picture(self, seed: int) -> Image.Image:
        with Image.open(self.path(seed)) as picture:
            return picture.convert("RGB")

    def has(self, seed: int) -> bool:
        facts = self.facts.get(str(seed))
        return bool(facts and self.path(seed).exists() and self.path(seed).stat().st_size == facts["bytes"])

    def missing(self) -> range:
        seeds = [seed for seed in self.seeds if not self.has(seed)]
        return range(seeds[0], seeds[-1] + 1) if seeds else range(0)

    def keep(self, seeds: range, files: list[bytes], facts: dict[str, Any]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        for seed, content in zip(seeds, files, strict=True):
            self.path(seed).write_bytes(content)
            self.facts[str(seed)] = facts | {"bytes": len(content), "scores": {}}
        self.save()

    def save(self) -> None:
        """In one move, so that a kill loses nothing finished."""
        (draft := self.folder / "facts.new").write_text(json.dumps(self.facts))
        draft.replace(self.folder / "facts.json")


def plan_jobs(model: Model, arms: Sequence[Arm], seeds: dict[Case, int], batch: int, root: Path) -> list[list[Job]]:
    """In blocks: every arm on one prompt and one batch, plain first."""
    return [
        [Job(model, arm, case, range(start, min(start + batch, count)), batch, root) for arm in arms]
        for case, count in seeds.items()
        for start in range(0, count, batch)
    ]
