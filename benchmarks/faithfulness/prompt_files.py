"""Reads the files of GenEval, T2I-CompBench, GeckoNum and DPG-Bench, and plain lists of prompts."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from bs4 import UnicodeDammit
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from conform_core.groups import GroupsError
from conform_core.groups.lexicon import listed

from .english import number
from .prompt_sets import RELATIONS
from .records import BenchmarkError, Case, Subject
from .subjects import derive_subjects, locate_subjects

Rows = Iterator[tuple[str, Any]]  # each with its place in the file
PROMPT_COLUMNS = ("prompt", "prompts", "text")


class Wanted(BaseModel):
    """An entry of GenEval's. `position` is a relation to the entry of that index."""

    model_config = ConfigDict(str_strip_whitespace=True, str_to_lower=True)
    noun: str = Field(alias="class", min_length=1)
    count: int = Field(1, gt=0)
    color: str | None = None
    position: tuple[Literal["left of", "right of", "above", "below"], int] | None = None


class Row(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True, coerce_numbers_to_str=True)
    prompt: str = Field(validation_alias=AliasChoices(*PROMPT_COLUMNS), min_length=1)
    tag: str | None = Field(None, validation_alias=AliasChoices("tag", "prompt_type"))
    groups: str | None = None
    include: list[Wanted] | None = None
    exclude: list[Wanted] | None = None
    entities: str | None = None  # GeckoNum's


def read_text(path: Path) -> str:
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup
    return unicodedata.normalize("NFC", re.sub("\r\n?", "\n", text or ""))


def read_cases(path: Path) -> list[Case]:
    """In the file's order. Of prompts that differ only in case or spacing, the first is kept."""
    readers = {".txt": plain_rows, ".jsonl": jsonl_rows, ".json": json_rows, ".csv": csv_rows, ".tsv": csv_rows}
    if path.suffix.lower() not in readers:
        raise BenchmarkError(f"The ending of {path} gives no format. Use one of {', '.join(readers)}.")
    cases: dict[str, Case] = {}
    try:
        for place, record in readers[path.suffix.lower()](read_text(path)):
            case = case_of(place, record)
            cases.setdefault(" ".join(case.text.casefold().split()), case)
    except BenchmarkError as error:
        raise BenchmarkError(f"{path}, {error}") from None
    if not cases:
        raise BenchmarkError(f"{path} has no prompts. Write one a line, or name another file.")
    return list(cases.values())


def plain_rows(content: str) -> Rows:
    return ((f"line {at}", line) for at, line in enumerate(content.split("\n"), 1) if line.strip())


def parse_json(text: str, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise BenchmarkError(
            f"line {first_line + error.lineno - 1}: bad JSON ({error.msg}). "
            "A .jsonl file has one {...} a line, and a .json file one in all. Name a plain list .txt."
        ) from None


def jsonl_rows(content: str) -> Rows:
    return ((place, parse_json(line, int(place.split()[1]))) for place, line in plain_rows(content))


def json_rows(content: str) -> Rows:
    lists = parse_json(content)
    for tag, entries in (lists if isinstance(lists, dict) else {"": lists}).items():
        if not isinstance(entries, list):
            raise BenchmarkError(f'"{tag}": this is no list. Write {{"name": ["prompt", ...]}}.')
        for at, entry in enumerate(entries, 1):
            yield f"{tag} entry {at}".strip(), {"tag": tag} | (entry if isinstance(entry, dict) else {"prompt": entry})


def column_name(heading: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", heading.lower()))


def csv_rows(content: str) -> Rows:
    """The header is the first line to name a prompt column, and gives the separator."""
    lines = io.StringIO(content)
    for above, line in enumerate(lines, 1):  # noqa: B007
        separator = max("\t,;|", key=line.count)
        columns = list(map(column_name, line.split(separator)))
        if set(columns) & set(PROMPT_COLUMNS):
            break
    else:
        raise BenchmarkError('header: no column is named "prompt" or "text". Add a header that names one.')
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            place = f"line {above + reader.line_num}"
            if not "".join(cells).strip() or list(map(column_name, cells)) == columns:
                continue
            if "".join(cells[len(columns) :]).strip():
                raise BenchmarkError(f"{place}: more cells than columns. Quote those that hold {separator!r}.")
            yield place, dict(zip(columns, cells, strict=False))
    except csv.Error as error:
        raise BenchmarkError(f"line {above + reader.line_num}: bad CSV ({error}). Check its quotes.") from None


def case_of(place: str, record: Any) -> Case:
    fields = record if isinstance(record, dict) else {"prompt": record}
    try:
        row = Row.model_validate({column_name(name): value for name, value in fields.items()})
        text, groups = " ".join(row.prompt.split()), row.groups or ""
        truth = geneval_truth(row.include or [], row.exclude or []) or geckonum_truth(row.entities or "")
        subjects = locate_subjects(text, truth) if truth else derive_subjects(text, groups)
    except ValidationError as error:
        [first, *_] = error.errors()
        field = " ".join(map(str, first["loc"]))
        raise BenchmarkError(f"{place}, {field}: {first['msg']}. Correct it, or remove the entry.") from None
    except (BenchmarkError, GroupsError) as error:
        raise BenchmarkError(f"{place}: {error}") from None
    return Case(text, subjects, (row.tag or "").lower(), groups)


def geneval_truth(include: list[Wanted], exclude: list[Wanted]) -> list[Subject]:
    """A count means "at least", and is exact only where one more is excluded."""
    exact = {(entry.noun, entry.count - 1) for entry in exclude}
    truth = [
        Subject(
            "", each.noun, (each.color,) if each.color else (), each.count if (each.noun, each.count) in exact else None
        )
        for each in include
    ]
    for index, entry in enumerate(include):
        if entry.position:
            relation, other = entry.position
            if not 0 <= other < index:
                raise BenchmarkError(
                    f'the position of "{entry.noun}" names entry {other}. Name an earlier one, from 0.'
                )
            for at, place in zip((index, other), RELATIONS[relation], strict=True):
                truth[at] = replace(truth[at], place=(*truth[at].place, place))
    return truth


def geckonum_truth(entities: str) -> list[Subject]:
    """Amounts such as "few", "1.5" and "3 slices" give no count."""
    truth = []
    for entity in filter(str.strip, re.sub(r"grains of ric\b", "grain of rice", entities.lower()).split(",")):
        name, colon, amount = map(str.strip, entity.partition(":"))
        if not (name and colon):
            raise BenchmarkError(f'the entity "{entity.strip()}" is not in GeckoNum\'s form. Write red apple:2.')
        first, *rest = name.split()
        attributes, noun = ((first,), rest) if rest and "colour" in listed(first) else ((), [first, *rest])
        truth.append(Subject("", " ".join(noun), attributes, number(amount)))
    return truth
