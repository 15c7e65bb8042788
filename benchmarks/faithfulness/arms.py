"""The methods compared, and how each changes a workflow."""

import json
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from conform_core.groups import format_groups, prompt_words

from .records import BenchmarkError, Case
from .workflow import Link, Workflow, is_link

PLAIN = "plain"  # the arm that every other is paired with


@dataclass(frozen=True)
class Arm:
    name: str
    meaning: str
    guidance: dict[str, Any] = field(default_factory=dict)  # inputs of CONFORM Guidance; empty leaves it out

    @property
    def kind(self) -> str:
        return self.name.partition(":")[0]

    @property
    def is_guided(self) -> bool:
        return bool(self.guidance) and self.kind != "random"


def rival(objective: str, meaning: str, **schedule: Any) -> Arm:
    return Arm(objective, meaning, {"mode": "paper", "objective": objective, **schedule})


ARMS = {
    arm.name: arm
    for arm in (
        Arm(PLAIN, "Stock sampling."),
        Arm("fast", "CONFORM in fast mode.", {"mode": "fast"}),
        Arm("keep_layout", "CONFORM's steering alone.", {"mode": "keep_layout"}),
        Arm("paper", "CONFORM as published.", {"mode": "paper"}),
        rival("attend_and_excite", "Attend-and-Excite, on its own schedule."),
        rival("divide_and_bind", "Divide & Bind, on its own schedule.", refinements=50),
        rival("a_star", "A-STAR: one update on every step.", window=1, refinements=0),
        Arm("composable", "Composable Diffusion: each subject's phrase is a prompt of its own, at the full CFG."),
        Arm("structure", "Structure Diffusion: attention's values also come from each phrase encoded alone."),
        Arm("higher_cfg", "Stock sampling with the CFG raised by two thirds."),
        Arm("random", "The control: random nudges of fast mode's size, at its steps.", {"mode": "fast"}),
    )
}


def read_arm(text: str) -> Arm:
    """A name, perhaps with inputs of CONFORM Guidance: `fast:strength=2:presence=1`."""
    name, *changes = text.lower().split(":")
    if (arm := ARMS.get(name.strip().replace("-", "_"))) is None or (changes and not arm.guidance):
        raise BenchmarkError(f'"{text}" is no arm. Choose from {", ".join(ARMS)}. Only guided arms take inputs.')
    inputs: dict[str, Any] = {}
    for key, _, value in (change.partition("=") for change in changes):
        inputs[key] = value
        with suppress(ValueError):
            inputs[key] = json.loads(value)
    return replace(arm, name=":".join([arm.name, *changes]), guidance=arm.guidance | inputs)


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


def with_groups(graph: Workflow, encoder: str, text: str, groups: str) -> Link:
    inputs = {"clip": graph.inputs(encoder)["clip"], "text": text, "groups": groups, "conditioning": [encoder, 0]}
    return graph.add(f"{encoder}:groups", "ConformTokenGroups", **inputs)


def phrases_alone(graph: Workflow, encoder: str, case: Case, grouped: bool = False) -> Link:
    """Each subject's phrase from a copy of the workflow's encoder, and all of them combined."""
    combined: Link = []
    for index, text in enumerate(subject.phrase for subject in case.subjects):
        inputs = graph.inputs(encoder) | dict.fromkeys(graph.text_inputs(encoder), text)
        link = graph.add(key := f"{encoder}:phrase{index}", graph.nodes[encoder]["class_type"], **inputs)
        if grouped:
            link = with_groups(graph, key, text, phrase_groups(text, [text]))
        if combined:
            link = graph.add(f"{key}:combine", "ConditioningCombine", conditioning_1=combined, conditioning_2=link)
        combined = link
    return combined


def scale_cfg(graph: Workflow, factor: float) -> None:
    values = {key: graph.inputs(key)["cfg"] for key in graph.having("cfg")}
    if not values or any(map(is_link, values.values())):
        raise BenchmarkError("higher_cfg and composable need a cfg to raise. Give --cfg, or leave those arms out.")
    for key, cfg in values.items():
        graph.inputs(key)["cfg"] = round(cfg * factor, 2)


def patch_models(graph: Workflow, class_type: str, **inputs: Any) -> None:
    for key in graph.samplers:
        model = graph.inputs(key)["model"]
        graph.inputs(key)["model"] = graph.add(f"{key}:{class_type}", class_type, model=model, **inputs)


def apply_arm(arm: Arm, graph: Workflow, case: Case) -> None:
    if arm.guidance:
        for key in graph.encoders:
            graph.redirect([key, 0], with_groups(graph, key, case.text, case.groups))
        patch_models(graph, "ConformGuidance", **{"strength": 1} | arm.guidance)
    if arm.kind == "random":
        patch_models(graph, "BenchmarkRandomNudge")
    elif arm.kind == "higher_cfg":
        scale_cfg(graph, 5 / 3)
    elif arm.kind == "composable":
        for key in graph.encoders:
            graph.redirect([key, 0], phrases_alone(graph, key, case))
        scale_cfg(graph, len(case.subjects))  # the host averages combined prompts, where the method adds them
    elif arm.kind == "structure":
        key, groups = graph.encoders[0], phrase_groups(case.text, [subject.phrase for subject in case.subjects])
        prompt, phrases = with_groups(graph, key, case.text, groups), phrases_alone(graph, key, case, grouped=True)
        patch_models(graph, "BenchmarkStructureDiffusion", prompt=prompt, phrases=phrases)
    graph.prune()
