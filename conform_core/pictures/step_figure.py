"""The groups' maps over the steps, as one picture."""

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from ..report import Report
from .heat_maps import heat_colours, stretch
from .lettering import numbered

CELL = 128
CAPTION = 24
GAP = 4
MOST_COLUMNS = 8


def step_figure(report: Report, batch: int) -> Tensor:
    """An IMAGE with one figure per picture: a row per group and a column per guided step."""
    return torch.stack([torch.from_numpy(np.array(draw(report, picture))) for picture in range(batch)]) / 255


def draw(report: Report, picture: int) -> Image.Image:
    font = ImageFont.load_default(16)
    traces = [trace for trace in report.traces if trace.maps]
    rows = [(numbered(group, label), trace, group) for trace in traces for group, label in enumerate(trace.labels)]
    if not rows:
        figure = Image.new("RGB", (int(font.getlength(report.summary())) + 2 * GAP, CAPTION + GAP))
        ImageDraw.Draw(figure).text((GAP, GAP), report.summary(), font=font)
        return figure

    guided = sorted({step for trace in report.traces for step in trace.maps})
    steps = [guided[round(i)] for i in np.linspace(0, len(guided) - 1, min(len(guided), MOST_COLUMNS))]
    height, width = next(iter(rows[0][1].maps.values())).shape[-2:]
    size = CELL, max(1, round(CELL * height / width))
    left = int(max(font.getlength(label) for label, _, _ in rows)) + 3 * GAP
    figure = Image.new("RGB", (left + len(steps) * (CELL + GAP), CAPTION + len(rows) * (size[1] + GAP)), "#222")
    pen = ImageDraw.Draw(figure)
    for column, step in enumerate(steps):
        pen.text((left + column * (CELL + GAP), GAP), f"step {step + 1}", font=font)
    for row, (label, trace, group) in enumerate(rows):
        top = CAPTION + row * (size[1] + GAP)
        pen.text((GAP, top + size[1] // 2), label, font=font, anchor="lm")
        for column, step in enumerate(steps):
            if step in trace.maps:
                colours = heat_colours(stretch(trace.maps[step][picture, group])).mul(255).byte().cpu().numpy()
                figure.paste(Image.fromarray(colours).resize(size), (left + column * (CELL + GAP), top))
    return figure
