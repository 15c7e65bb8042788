"""Fills the template."""

import hashlib
import json
import math
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from .. import tables, wording
from ..records import Results
from ..statistics import measured, only_prompts, rows_by_prompt_set, scores, summarise
from ..tables import Cell, Table
from .answer import answer
from .gallery import Scene, choose_scenes
from .matrix import matrix
from .plots import plots

VERDICTS_SHOWN = 3


def verdicts(results: Results, arm: str, scene: Scene) -> list[Cell]:
    """What the first measures that apply say of one picture."""
    cells, place = [], (scene.prompt, scene.seed)
    for measure in results.measures:
        value = scores(results, arm, measure)[place]
        if math.isnan(value):
            continue
        if measure.binary:
            good = bool(value) == measure.higher_is_better
            cells.append(Cell(f"{wording.label(measure)}: {'yes' if value else 'no'}", "better" if good else "worse"))
        else:
            cells.append(Cell(f"{wording.label(measure)}: {wording.score(value, measure)}"))
    return cells[:VERDICTS_SHOWN]


def prompt_set_tables(results: Results) -> dict[str, Table]:
    sets = rows_by_prompt_set(results)
    if len(sets) == 1:
        return {}
    return {name: tables.main_table(summarise(only_prompts(results, rows))) for name, rows in sets.items()}


def poll(results: Results, scenes: list[Scene]) -> dict[str, Any]:
    """What vote.js reads. Its id follows the pictures, so that votes outlast a report that is written again."""
    shown = [{"text": results.cases[scene.prompt].text, **vars(scene)} for scene in scenes]
    content = {"arms": list(results.arms), "scenes": shown}
    return {**content, "id": hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]}


def write_report(results: Results, path: Path) -> None:
    summary = summarise(results)
    sheets, ballots = choose_scenes(results)
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("report.html").render(
        results=results,
        answer=answer(summary),
        plots=plots(summary),
        main=tables.main_table(summary, other_means=False),
        means=tables.means_table(results),
        rerolling=tables.reroll_table(summary),
        reference=tables.reference_table(summary),
        matrix=matrix(summary),
        by_set=prompt_set_tables(results),
        by_measure={wording.label(other): tables.measure_table(results, other) for other in measured(results)[1:]},
        poll=poll(results, ballots),
        sheets=sheets,
        verdicts=verdicts,
        label=wording.label,
    )
    path.write_text(page, encoding="utf-8", errors="replace")  # a file's name may hold bytes that are not text
