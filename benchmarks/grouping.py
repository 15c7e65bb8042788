"""Scores the automatic groups, and times them on long prompts.

    python benchmarks/grouping.py PROMPTS [--spacy MODEL] [--only accuracy|speed] [--misses SET]

PROMPTS holds geneval/evaluation_metadata.jsonl, attend_excite/{prompts,word_lists}.json,
abc6k_cc500/ABC-6K.txt and dpg_bench/prompts.jsonl (one {"prompt": ...} a line).
"""

import argparse
import json
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT), str(ROOT / "tests" / "support")]
from harness.environment import enter

enter(*["spacy>=3.8,<3.9"] * any(argument.startswith("--spacy") for argument in sys.argv))

from comfyui_conform.conform_core.groups import GroupsError, resolve_groups
from comfyui_conform.nodes.host.text.tokens import locate_words
from text_encoders import small_clip

from benchmarks import grouping_truth as truth

Grouper = Callable[[str], list[list[tuple[int, int]]]]


def automatic(prompt: str) -> list[list[tuple[int, int]]]:
    return [[(word.start, word.end) for word in group] for group in resolve_groups(prompt).groups]


def score(name: str, cases: list[truth.Case], grouper: Grouper, show_misses: bool) -> None:
    right: Counter[str] = Counter()
    found_groups = right_groups = 0
    for case in cases:
        spans = grouper(case.prompt)
        found = truth.as_groups(case.prompt, spans)
        right[case.kind] += found == case.groups
        found_groups += len(found)
        right_groups += len(found & case.groups)
        if show_misses and found != case.groups:
            print("   ", case.prompt, "->", " | ".join(" ".join(case.prompt[a:b] for a, b in g) for g in spans))
    kinds = ", ".join(f"{kind} {right[kind]}/{count}" for kind, count in Counter(c.kind for c in cases).items())
    print(
        f"{name}: {right.total()}/{len(cases)} prompts wholly right ({right.total() / len(cases):.1%}); groups: "
        f"precision {right_groups / found_groups:.1%}, recall {right_groups / sum(len(c.groups) for c in cases):.1%}"
        f"\n  {kinds}"
    )


def milliseconds(clip: Any, prompt: str) -> float:
    """Process time for what the node adds to encoding: finding the groups, and their token positions."""
    start = time.process_time()
    locate_words(clip, prompt, [word for group in resolve_groups(prompt).groups for word in group])
    return (time.process_time() - start) * 1000


def time_long_prompts(folder: Path) -> None:
    lines = (folder / "dpg_bench" / "prompts.jsonl").read_text(encoding="utf-8").splitlines()
    prompts = [json.loads(line)["prompt"] for line in lines]
    tenfold = [" ".join(prompts[at : at + 10]) for at in range(0, len(prompts) - 9, 10)]
    print(
        f"DPG-Bench: {sum(len(resolve_groups(p).groups) >= 2 for p in prompts)}/{len(prompts)} have two groups or more"
    )
    for family in ("sd1", "sdxl", "sd3", "flux", "z_image"):
        clip = small_clip(family)
        # The best of three, so that a garbage collection is not put down to one prompt.
        times = [min(milliseconds(clip, prompt) for _ in range(3)) for prompt in prompts]
        longer = statistics.mean(min(milliseconds(clip, prompt) for _ in range(3)) for prompt in tenfold)
        print(
            f"  {family}: median {statistics.median(times):.1f} ms, slowest {max(times):.1f} ms; "
            f"ten prompts as one take {longer / statistics.mean(times):.1f} times as long"
        )
    too_long, start = "a red cat, " * 1_000_000, time.process_time()
    try:
        resolve_groups(too_long)
    except GroupsError as refusal:
        print(f"  {(time.process_time() - start) * 1000:.2f} ms to refuse: {refusal}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prompts", type=Path)
    parser.add_argument("--spacy", metavar="MODEL", help="name or folder of en_core_web_sm, to score as a baseline")
    parser.add_argument("--only", choices=["accuracy", "speed"])
    parser.add_argument("--misses", metavar="SET", help="print the misses of one set, such as development")
    options = parser.parse_args()

    if options.only != "speed":
        groupers: dict[str, Grouper] = {"CONFORM": automatic}
        if options.spacy:
            from benchmarks.grouping_spacy import load_grouper

            groupers["spaCy"] = load_grouper(options.spacy)
        sets = {
            "geneval": truth.geneval(options.prompts),
            "attend_excite": truth.attend_and_excite(options.prompts),
            "development": truth.labelled("development"),
            "held_out": truth.labelled("held_out"),
            "abc6k": truth.abc6k(options.prompts),
        }
        for name, cases in ((name, list(cases)) for name, cases in sets.items()):
            for label, grouper in groupers.items():
                score(f"{label} on {name}", cases, grouper, options.misses == name)
    if options.only != "accuracy":
        time_long_prompts(options.prompts)


if __name__ == "__main__":
    main()
