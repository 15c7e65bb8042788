"""A run as one HTML file that needs nothing else."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..tables import Results, by_set, tables
from .answer import answer
from .gallery import choose_scenes, job_of
from .plot import gain_against_time


def write_report(results: Results, path: Path) -> None:
    heading, paragraphs = answer(results)
    sheets, ballots = choose_scenes(results)
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined)
    page = templates.get_template("report.html").render(
        results=results,
        heading=heading,
        paragraphs=paragraphs,
        plot=gain_against_time(results),
        tables=tables(results, every_pair=True),
        by_set={name: tables(part) for name, part in by_set(results).items() if len(results.sets) > 1},
        poll={"arms": list(results.by_arm), "jobs": sorted(set(map(job_of, results.scores.file))), "scenes": ballots},
        sheets=sheets,
        pixel_art=(sheets + ballots)[0]["pictures"][0]["uri"].startswith("data:image/png")
        if sheets + ballots
        else False,
    )
    path.write_text(page, encoding="utf-8", errors="replace")  # a file's name may hold bytes that are not text
