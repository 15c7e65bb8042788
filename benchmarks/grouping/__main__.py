"""Scores automatic scenes on public prompt sets and on labelled prompts, and times them. Run from the repository:

python -m benchmarks.grouping --geneval evaluation_metadata.jsonl --labelled prompts.jsonl
"""

import argparse
import json
import statistics
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from conform_core.groups import COUNTS, resolve_groups

from . import public_sets
from .labels import judge, read_labels

_SETS = {
    "geneval": public_sets.geneval,
    "attend_excite": public_sets.attend_and_excite,
    "geckonum": public_sets.geckonum,
}


def is_read_right(case: public_sets.Case) -> bool:
    """Each thing is a subject with its place and count, and there is nothing else. After "with", it is a part."""
    found = [
        (phrase.label.lower(), " ".join(subject.place), subject.count)
        for subject in resolve_groups(case.prompt).scene.subjects
        for phrase in (subject.phrases if " with " in case.prompt else [subject.owner])
    ]

    def is_found(thing: public_sets.Thing) -> bool:
        marks = [thing.place, thing.number if thing.number in COUNTS else 0]
        stem = thing.name[:-1] if thing.number > 1 else thing.name  # leaf, leaves
        return any(
            label.startswith(stem) and len(label) <= len(thing.name) + 3 and own == marks for label, *own in found
        )

    return len(found) == len(case.things) and all(map(is_found, case.things))


def score_public(name: str, cases: list[public_sets.Case], show: bool) -> None:
    misses = [case for case in cases if not is_read_right(case)]
    missed, total = (Counter(case.kind for case in some) for some in (misses, cases))
    kinds = ", ".join(f"{kind} {count - missed[kind]}/{count}" for kind, count in total.items())
    print(f"{name}: {len(cases) - len(misses)}/{len(cases)} right ({kinds})")
    for case in misses if show else ():
        print(f"  {case.prompt} -> {resolve_groups(case.prompt).text!r}")


def score_labelled(rows: list[dict[str, str]], show: bool) -> None:
    scenes = [resolve_groups(row["prompt"]).scene for row in rows]
    verdicts = [
        judge(scene, read_labels(row["prompt"], row["labels"])) for row, scene in zip(rows, scenes, strict=True)
    ]
    owned = [verdict.is_owned_right for verdict in verdicts if verdict.is_owned_right is not None]
    print(f"Of {len(rows)} labelled prompts, {sum(not scene.can_be_guided for scene in scenes)} get no guidance,")
    print(f"  {sum(bool(verdict.harms) for verdict in verdicts)} a harmful scene,")
    print(f"  {sum(bool(verdict.unasked) for verdict in verdicts)} a place or a count that was not asked for.")
    print(f"  {sum(owned)} of the {len(owned)} that give parts to several characters have them with the right owners.")
    for row, scene, verdict in zip(rows, scenes, verdicts, strict=True):
        if show and (verdict.harms or verdict.unasked or verdict.is_owned_right is False):
            print(f"\n{row['prompt']}\n  -> {' / '.join(subject.label for subject in scene.subjects)}\n  {verdict}")


def time_reading(prompts: Iterable[str], size: int = 150) -> None:
    words = " ".join(prompts).split(" ")
    times = []
    for start in range(0, len(words) - size, size):
        before = time.process_time()
        resolve_groups(" ".join(words[start : start + size]))
        times.append(1000 * (time.process_time() - before))
    if times:
        middle, most = statistics.median(times), max(times)
        print(f"{len(times)} stretches of {size} words: median {middle:.1f} ms of CPU, slowest {most:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--geneval", type=Path, help="GenEval's evaluation_metadata.jsonl")
    parser.add_argument("--attend-excite", type=Path, help="a JSON object of lists of Attend-and-Excite's prompts")
    parser.add_argument("--geckonum", type=Path, help="GeckoNum's prompts.csv")
    parser.add_argument("--labelled", type=Path, help='{"prompt": ..., "labels": ...} on each line; see labels.py')
    parser.add_argument("--misses", action="store_true", help="print each miss")
    options = parser.parse_args()
    for name, read in _SETS.items():
        if path := getattr(options, name):
            score_public(name, list(read(path)), options.misses)
    if options.labelled:
        rows = [json.loads(line) for line in options.labelled.read_text(encoding="utf-8").splitlines()]
        score_labelled(rows, options.misses)
        time_reading(row["prompt"] for row in rows)


main()
