"""The maps of a scene's subjects and parts over the steps, as one picture."""

import textwrap

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from ..report import Report
from .heat_maps import heat_colours, stretch
from .legend import Box, legend
from .lettering import numbered

CELL = 128
CAPTION = 24
GAP = 4
INDENT = 20  # of a part's label under its owner's
MOST_COLUMNS = 8
BOX_COLOUR = "#00e5ff"  # no heat has it


def step_figure(report: Report, batch: int) -> Tensor:
    """An IMAGE with one figure per picture: a row per subject or part, and a column per guided step."""
    has_maps = any(trace.maps for trace in report.traces)
    figures = [draw(report, picture) for picture in range(batch)] if has_maps else [notice(report.summary())] * batch
    return torch.from_numpy(np.stack([np.array(figure) for figure in figures])) / 255


def notice(text: str) -> Image.Image:
    font, lines = ImageFont.load_default(16), textwrap.wrap(text, 60)
    figure = Image.new("RGB", (int(max(map(font.getlength, lines))) + 2 * GAP, CAPTION * len(lines) + GAP))
    ImageDraw.Draw(figure).text((GAP, GAP), "\n".join(lines), font=font)
    return figure


def tile(heat: Tensor, size: tuple[int, int], box: Box | None) -> Image.Image:
    drawn = Image.fromarray(heat_colours(stretch(heat.float())).mul(255).byte().cpu().numpy()).resize(size)
    if box:
        corners = [share * (side - 1) for share, side in zip(box, size * 2, strict=True)]
        ImageDraw.Draw(drawn).rectangle(corners, outline=BOX_COLOUR, width=2)
    return drawn


def draw(report: Report, picture: int) -> Image.Image:
    font = ImageFont.load_default(16)
    traces = [trace for trace in report.traces if trace.maps]
    rows = [(trace, phrase, entry) for trace in traces for phrase, entry in enumerate(legend(trace.scene))]
    labels = [(GAP + INDENT * entry.is_part, numbered(entry.subject, entry.label)) for _, _, entry in rows]
    guided = sorted({step for trace in traces for step in trace.maps})
    steps = [guided[round(i)] for i in np.linspace(0, len(guided) - 1, min(len(guided), MOST_COLUMNS))]
    height, width = next(iter(traces[0].maps.values())).shape[-2:]
    size = CELL, max(1, round(CELL * height / width))
    left = int(max(indent + font.getlength(label) for indent, label in labels)) + 2 * GAP
    figure = Image.new("RGB", (left + len(steps) * (CELL + GAP), CAPTION + len(rows) * (size[1] + GAP)), "#222")
    pen = ImageDraw.Draw(figure)
    for column, step in enumerate(steps):
        pen.text((left + column * (CELL + GAP), GAP), f"step {step + 1}", font=font)
    for row, ((trace, phrase, entry), (indent, label)) in enumerate(zip(rows, labels, strict=True)):
        top = CAPTION + row * (size[1] + GAP)
        pen.text((indent, top + size[1] // 2), label, font=font, anchor="lm")
        for column, step in enumerate(steps):
            if step in trace.maps:
                drawn = tile(trace.maps[step][picture, phrase], size, entry.box)
                figure.paste(drawn, (left + column * (CELL + GAP), top))
    return figure
