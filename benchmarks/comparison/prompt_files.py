"""Reads the files of GenEval, T2I-CompBench, GeckoNum and DPG-Bench, and plain lists of prompts."""

import codecs
import csv
import io
import json
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from conform_core.groups import GroupsError
from conform_core.groups.lexicon import listed

from .english import number
from .records import Case, ComparisonError, Subject
from .subjects import derive_subjects, locate_subjects

_GECKONUM_MISSPELLINGS = {"grains of ric": "grain of rice"}


@dataclass(frozen=True)
class _Row:
    """Values as the file has them, not yet checked."""

    place: str
    text: Any
    tag: Any = ""
    geneval: dict[str, Any] | None = None
    geckonum: str | None = None


def read_cases(path: Path) -> list[Case]:
    """In the file's order. Of prompts that differ only in case or spacing, the first is kept."""
    readers = {".txt": _plain_rows, ".jsonl": _jsonl_rows, ".csv": _csv_rows, ".json": _json_rows}
    cases: dict[str, Case] = {}
    try:
        if path.suffix.lower() not in readers:
            raise ComparisonError(f"name: its ending gives no format. Use one of {', '.join(readers)}.")
        for row in readers[path.suffix.lower()](_decode(path)):
            if not isinstance(row.text, str) or not row.text.strip():
                raise ComparisonError(f'{row.place}: there is no prompt. Give it a "prompt" text, or remove it.')
            key = " ".join(unicodedata.normalize("NFC", row.text).casefold().split())
            if key not in cases:
                cases[key] = _case(row, path.stem)
    except ComparisonError as error:
        raise ComparisonError(f"{path}, {error}") from None
    if not cases:
        raise ComparisonError(f"{path} has no prompts. Write one a line, or name another file.")
    return list(cases.values())


def _decode(path: Path) -> str:
    content = path.read_bytes()
    # Windows PowerShell's ">" writes UTF-16.
    encoding = "utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise ComparisonError(f"line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _lines(content: str) -> Iterator[tuple[int, str]]:
    return ((at, line) for at, line in enumerate(content.split("\n"), 1) if line.strip())


def _plain_rows(content: str) -> Iterator[_Row]:
    return (_Row(f"line {at}", line) for at, line in _lines(content))


def _jsonl_rows(content: str) -> Iterator[_Row]:
    for at, line in _lines(content):
        record = _json_object(line, at)
        yield _Row(f"line {at}", record.get("prompt"), record.get("tag"), record if "include" in record else None)


def _json_rows(content: str) -> Iterator[_Row]:
    for tag, prompts in _json_object(content, 1).items():
        if not isinstance(prompts, list):
            raise ComparisonError(f'"{tag}": this is no list. Write {{"name": ["prompt", ...]}}.')
        yield from (_Row(f'"{tag}" entry {at}', text, tag) for at, text in enumerate(prompts, 1))


def _json_object(text: str, first_line: int) -> dict[str, Any]:
    remedy = "A .jsonl file has one {...} a line, and a .json file one in all. Name a plain list .txt."
    try:
        record = json.loads(text)
    except json.JSONDecodeError as error:
        raise ComparisonError(f"line {first_line + error.lineno - 1}: bad JSON ({error.msg}). {remedy}") from None
    if not isinstance(record, dict):
        raise ComparisonError(f"line {first_line}: this is no JSON object. {remedy}")
    return record


def _csv_rows(content: str) -> Iterator[_Row]:
    reader = csv.reader(io.StringIO(content), strict=True)
    try:
        rows = [(f"line {reader.line_num}", cells) for cells in reader if "".join(cells).strip()]
    except csv.Error as error:
        raise ComparisonError(f"line {reader.line_num}: bad CSV ({error}). Check its quotes.") from None
    if not rows:
        return
    place, header = rows[0]
    columns = [name.strip().lower() for name in header]
    if not {"prompt", "text"}.intersection(columns):
        raise ComparisonError(f'{place}: no column is named "prompt" or "text". Add a header that names one.')
    for place, cells in rows[1:]:
        if len(cells) != len(columns):
            raise ComparisonError(
                f"{place}: {len(cells)} cells under {len(columns)} columns. Fill in each, and quote those with commas."
            )
        row = dict(zip(columns, cells, strict=True))
        yield _Row(place, row.get("prompt", row.get("text")), row.get("prompt_type"), geckonum=row.get("entities"))


def _case(row: _Row, stem: str) -> Case:
    text = row.text.strip()
    try:
        truth = _geneval_truth(row.geneval) if row.geneval else _geckonum_truth(row.geckonum or "")
        subjects = locate_subjects(text, truth) if truth else derive_subjects(text)
    except (ComparisonError, GroupsError) as error:
        raise ComparisonError(f"{row.place}: {error}") from None
    return Case(text, subjects, f"{stem}-{row.tag}" if row.tag else stem)


def _geneval_truth(record: dict[str, Any]) -> list[Subject]:
    """A count means "at least", and is exact only where one more is excluded."""
    include, exclude = _geneval_entries(record, "include"), _geneval_entries(record, "exclude")
    too_many = {(noun, count) for noun, _, count in exclude}
    return [
        Subject("", noun, (colour,) if colour else (), count if (noun, count + 1) in too_many else None)
        for noun, colour, count in include
    ]


def _geneval_entries(record: dict[str, Any], key: str) -> list[tuple[str, str, int]]:
    entries = record.get(key, [])
    parsed = []
    for entry in entries if isinstance(entries, list) else [None]:
        match {"color": "", "count": 1} | entry if isinstance(entry, dict) else None:
            case {"class": str(noun), "color": str(colour), "count": int(count)} if noun.strip() and count > 0:
                parsed.append((noun.strip().lower(), colour.strip().lower(), count))
            case _:
                raise ComparisonError(
                    f'"{key}" is not in GenEval\'s form. Write [{{"class": "cat", "count": 1, "color": "red"}}].'
                )
    return parsed


def _geckonum_truth(entities: str) -> list[Subject]:
    """Amounts such as "few", "1.5" and "3 slices" give no count."""
    truth = []
    for entity in filter(str.strip, entities.lower().split(",")):
        name, colon, amount = map(str.strip, entity.partition(":"))
        if not (name and colon):
            raise ComparisonError(f'the entity "{entity.strip()}" is not in GeckoNum\'s form. Write red apple:2.')
        first, _, rest = _GECKONUM_MISSPELLINGS.get(name, name).partition(" ")
        is_coloured = rest and "colour" in listed(first)
        noun, attributes = (rest, (first,)) if is_coloured else (f"{first} {rest}".strip(), ())
        truth.append(Subject("", noun, attributes, number(amount)))
    return truth
