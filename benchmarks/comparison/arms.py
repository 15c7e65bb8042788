"""The methods compared, and the ComfyUI graph that draws each one's pictures."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from conform_core.groups import format_groups, prompt_words
from demo.scenes import CANVAS
from harness.server import Prompt

from .models import Sampling
from .records import PLAIN, Case

COMPOSABLE, STRUCTURE = "composable", "structure"
STRUCTURE_NODE = "BenchmarkStructureDiffusion"

Link = list[str | int]


@dataclass(frozen=True)
class Arm:
    meaning: str
    guidance: Mapping[str, Any] = field(default_factory=dict)  # inputs of CONFORM Guidance; empty leaves it out
    cfg_factor: float = 1


PAPER, FAST = {"mode": "paper"}, {"mode": "fast"}
ARMS = {
    PLAIN: Arm("Stock sampling."),
    "paper": Arm("CONFORM as published.", PAPER),
    "fast": Arm("CONFORM in fast mode.", FAST),
    "paper-no-previous": Arm(
        "The paper's ablation: without the previous step's maps.", PAPER | {"previous_maps": False}
    ),
    "paper-presence": Arm("CONFORM in paper mode, with presence at 1.", PAPER | {"presence": 1}),
    "fast-presence": Arm("CONFORM in fast mode, with presence at 1.", FAST | {"presence": 1}),
    "attend-and-excite": Arm("Attend-and-Excite, on its own schedule.", PAPER | {"objective": "attend_and_excite"}),
    "divide-and-bind": Arm(
        "Divide & Bind, on its own schedule.", PAPER | {"objective": "divide_and_bind", "refinements": 50}
    ),
    "a-star": Arm("A-STAR: one update on every step.", PAPER | {"objective": "a_star", "window": 1, "refinements": 0}),
    COMPOSABLE: Arm("Composable Diffusion: each subject's phrase is a prompt of its own, at the full CFG."),
    STRUCTURE: Arm("Structure Diffusion: attention's values also come from each phrase encoded alone."),
    "higher-cfg": Arm("Stock sampling with the CFG raised by two thirds.", cfg_factor=5 / 3),
}


class Graph:
    def __init__(self) -> None:
        self.nodes: Prompt = {}

    def add(self, key: str, class_type: str, **inputs: Any) -> Link:
        self.nodes[key] = {"class_type": class_type, "inputs": inputs}
        return [key, 0]

    def encode(self, key: str, text: str, groups: str) -> Link:
        return self.add(key, "ConformTokenGroups", clip=["loader", 1], text=text, groups=groups)

    def phrases(self, case: Case) -> Link:
        """Each subject's phrase encoded alone, as one group, and all of them combined."""
        combined, *others = (
            self.encode(f"phrase{n}", subject.phrase, phrase_groups(subject.phrase, [subject.phrase]))
            for n, subject in enumerate(case.subjects)
        )
        for n, other in enumerate(others):
            combined = self.add(f"combine{n}", "ConditioningCombine", conditioning_1=combined, conditioning_2=other)
        return combined


def phrase_groups(text: str, phrases: list[str]) -> str:
    """The groups text that makes each phrase, article and all, a group."""
    words, chosen, end = prompt_words(text), [], 0
    inside_words = {at for word in words for at in range(word.start + 1, word.end)}
    for phrase in phrases:
        starts = (at for at in range(end, len(text)) if text.startswith(phrase, at))
        start = next(at for at in starts if inside_words.isdisjoint((at, at + len(phrase))))
        end = start + len(phrase)
        chosen.append([index for index, word in enumerate(words) if start <= word.start < end])
    return format_groups(text, chosen)


def graph_for(name: str, case: Case, seeds: range, sampling: Sampling) -> Prompt:
    """One batch. The checkpoint goes by its digest, for each server to replace with its own name for the file."""
    arm, graph = ARMS[name], Graph()
    if sampling.checkpoint:
        model = graph.add("loader", "CheckpointLoaderSimple", ckpt_name=sampling.checkpoint.digest)
    else:
        model = graph.add("loader", "ConformDemoModel")
    cfg = sampling.cfg * arm.cfg_factor

    if name == COMPOSABLE:
        # The host averages combined prompts, where the method adds them.
        positive, cfg = graph.phrases(case), cfg * len(case.subjects)
    elif name == STRUCTURE:
        positive = graph.encode("positive", case.text, phrase_groups(case.text, [s.phrase for s in case.subjects]))
        model = graph.add("structure", STRUCTURE_NODE, model=model, prompt=positive, phrases=graph.phrases(case))
    else:
        positive = graph.encode("positive", case.text, case.groups)
    if arm.guidance:
        model = graph.add("guidance", "ConformGuidance", model=model, strength=1, **arm.guidance)

    latent = graph.add(
        "sampler",
        "KSampler",
        model=model,
        positive=positive,
        negative=graph.add("negative", "CLIPTextEncode", clip=["loader", 1], text=""),
        latent_image=graph.add(
            "empty", "EmptyLatentImage", width=sampling.size, height=sampling.size, batch_size=len(seeds)
        ),
        # Each prompt has noise of its own, since the intervals take prompts as independent.
        seed=zlib.crc32(case.text.encode()) * 10**4 + seeds.start,
        steps=sampling.steps,
        cfg=round(cfg, 2),
        sampler_name=sampling.sampler,
        scheduler=sampling.scheduler,
        denoise=1,
    )
    pictures = graph.add("decode", "VAEDecode", samples=latent, vae=["loader", 2])
    if not sampling.checkpoint:
        own_size = {"width": CANVAS, "height": CANVAS, "upscale_method": "nearest-exact", "crop": "disabled"}
        pictures = graph.add("shrink", "ImageScale", image=pictures, **own_size)
    graph.add("pictures", "PreviewImage", images=pictures)  # which leaves nothing in the server's output folder
    return graph.nodes
