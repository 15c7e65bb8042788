"""Prompts with their right groups, from the public sets' own truth and from the labelled files in data/."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from comfyui_conform.conform_core.groups import resolve_groups

DATA = Path(__file__).with_name("data")

_LABEL = re.compile(r"\[(?:(\d*)(\+))?([^\]]*)\]")

# A group is the offsets of its letters and digits, so that it does not matter how a grouper cuts words.
Groups = frozenset[frozenset[int]]


@dataclass(frozen=True)
class Case:
    kind: str
    prompt: str
    groups: Groups


def as_groups(prompt: str, spans: list[list[tuple[int, int]]]) -> Groups:
    return frozenset(
        frozenset(at for start, end in group for at in range(start, end) if prompt[at].isalnum()) for group in spans
    )


def labelled(name: str) -> Iterator[Case]:
    kind = ""
    for line in (DATA / f"grouping_{name}.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("## "):
            kind = line[3:]
        elif line and not line.startswith("#"):
            yield _read_labels(kind, line)


def geneval(folder: Path) -> Iterator[Case]:
    for line in (folder / "geneval" / "evaluation_metadata.jsonl").read_text(encoding="utf-8").splitlines():
        row = json.loads(line)
        names = [" ".join(filter(None, (thing.get("color"), thing["class"]))) for thing in row["include"]]
        patterns = (rf"\b{name}(?:e?s)?\b" for name in names)
        spans = [[match.span()] for pattern in patterns for match in re.finditer(pattern, row["prompt"])]
        assert len(spans) == len(names), row
        yield Case(row["tag"], row["prompt"], as_groups(row["prompt"], spans))


def attend_and_excite(folder: Path) -> Iterator[Case]:
    """The set's prompts come from templates over its lists of colours, animals and objects."""
    lists = json.loads((folder / "attend_excite" / "word_lists.json").read_text(encoding="utf-8"))
    subject = re.compile(
        rf"\b(?:(?:{'|'.join(lists['colours'])}) )?(?:{'|'.join(lists['animals'] + lists['objects'])})\b"
    )
    for kind, prompts in json.loads((folder / "attend_excite" / "prompts.json").read_text(encoding="utf-8")).items():
        for prompt in prompts:
            spans = [[match.span()] for match in subject.finditer(prompt)]
            assert len(spans) == 2, prompt
            yield Case(kind, prompt, as_groups(prompt, spans))


def abc6k(folder: Path) -> Iterator[Case]:
    captions = (folder / "abc6k_cc500" / "ABC-6K.txt").read_text(encoding="utf-8").split("\n")
    for line in (DATA / "grouping_abc6k.txt").read_text(encoding="utf-8").splitlines():
        if not line.startswith("#"):
            number, labels = line.split(": ")
            prompt = captions[int(number) - 1]
            groups = resolve_groups(prompt, labels.replace("/", "\n")).groups
            yield Case("captions", prompt, as_groups(prompt, [[(w.start, w.end) for w in group] for group in groups]))


def _read_labels(kind: str, line: str) -> Case:
    prompt, done = "", 0
    spans: list[list[tuple[int, int]]] = []
    for label in _LABEL.finditer(line):
        number, adds, words = label.groups()
        prompt += line[done : label.start()]
        if not adds:
            spans.append([])
        spans[int(number or 0) - 1].append((len(prompt), len(prompt) + len(words)))
        prompt, done = prompt + words, label.end()
    prompt += line[done:]
    return Case(kind, prompt, as_groups(prompt, spans))
