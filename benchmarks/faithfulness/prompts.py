"""Chooses the prompts of a run, from built-in sets and files."""

import random
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from conform_core.groups import resolve_groups

from .prompt_files import read_cases
from .prompt_sets import REAL_SETS, TOY_SETS, toy_cases
from .records import BenchmarkError, Case

MOST_NAMED = 5


def load_cases(source: str, split: str = "report") -> list[Case]:
    if source in TOY_SETS:
        return toy_cases(source, split)
    if source in REAL_SETS:
        return REAL_SETS[source](random.Random(0))
    if (path := Path(source).expanduser()).is_file():
        return read_cases(path)
    raise BenchmarkError(f'"{source}" is no file, and none of the sets {", ".join([*REAL_SETS, *TOY_SETS])}.')


def why_passed_over(case: Case) -> str:
    """The toys' prompts are all drawn, since they must also show that nothing is harmed."""
    if case.request or (scene := resolve_groups(case.text, case.groups).scene).can_be_guided:
        return ""
    return f"{scene.note} A groups column in a .csv or .jsonl file can name the subjects."


def choose_prompts(
    sources: Sequence[str], most: int, tags: Sequence[str] = (), split: str = "report"
) -> tuple[dict[str, list[Case]], list[str]]:
    """The first prompts of each set that can be guided, and notes on those passed over. Each tag is a set."""
    chosen: dict[str, list[Case]] = defaultdict(list)
    passed_over: dict[str, list[str]] = defaultdict(list)
    sources, stems = list(dict.fromkeys(sources)), [Path(source).stem for source in set(sources)]
    first_with_text: dict[str, Case] = {}
    known_tags = set()
    for source in sources:
        stem = Path(source).stem if stems.count(Path(source).stem) == 1 else source
        for case in load_cases(source, split):
            known_tags.add(case.tag)
            name = f"{stem}-{case.tag}" if case.tag else stem
            if len(chosen[name]) == most or (tags and case.tag and case.tag not in map(str.lower, tags)):
                continue
            if reason := why_passed_over(case):
                passed_over[reason].append(f'"{case.text[:60]}"')
            else:
                chosen[name].append(first_with_text.setdefault(case.text, case))
    if unknown := [tag for tag in tags if tag.lower() not in known_tags]:
        raise BenchmarkError(f"No prompt is tagged {unknown[0]}. The tags are: {', '.join(sorted(known_tags - {''}))}.")
    notes = [
        f"Passed over {len(texts)}, such as {', '.join(texts[:MOST_NAMED])}. {reason}"
        for reason, texts in passed_over.items()
    ]
    if not first_with_text:
        raise BenchmarkError("\n".join(["No prompt can be guided.", *notes]))
    return {name: cases for name, cases in chosen.items() if cases}, notes
