"""A labelled contact sheet of plain beside guided pictures."""

import math
import textwrap
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

PAIRS_PER_ROW = 3
LINE = 26
GAP = 6
MARKS = {None: ("", "black"), True: (": right", "#08752a"), False: (": wrong", "#c21f1f")}


class Picture(NamedTuple):
    image: Image.Image
    is_right: bool | None = None  # None where there is no judge


def totals(pairs: dict[int, tuple[Picture, Picture]]) -> str:
    plain, guided = ([picture.is_right for picture in side] for side in zip(*pairs.values(), strict=True))
    return "" if None in plain else f"Right: plain {plain.count(True)} of {len(pairs)}, guided {guided.count(True)}."


def contact_sheet(title: str, pairs: dict[int, tuple[Picture, Picture]], cell: int) -> Image.Image:
    """`pairs` has the plain and the guided picture of each seed; `cell` is a picture's width on the sheet."""
    first = next(iter(pairs.values()))[0].image
    size = cell, round(cell * first.height / first.width)
    pair_width, pair_height = 2 * cell + 5 * GAP, size[1] + LINE + 2 * GAP
    width = min(len(pairs), PAIRS_PER_ROW) * pair_width
    lines = textwrap.wrap(title, width // 11) + textwrap.wrap(totals(pairs))
    top = LINE * len(lines) + 3 * GAP
    sheet = Image.new("RGB", (width, top + math.ceil(len(pairs) / PAIRS_PER_ROW) * pair_height), "white")
    pen = ImageDraw.Draw(sheet)
    pen.text((2 * GAP, 2 * GAP), "\n".join(lines), "black", ImageFont.load_default(20))
    for index, (seed, pictures) in enumerate(pairs.items()):
        row, column = divmod(index, PAIRS_PER_ROW)
        for side, (label, picture) in enumerate(zip((f"seed {seed}, plain", "guided"), pictures, strict=True)):
            x, y = 2 * GAP + column * pair_width + side * (cell + GAP), top + row * pair_height
            mark, colour = MARKS[picture.is_right]
            pen.text((x, y + GAP), label + mark, colour, ImageFont.load_default(15))
            sheet.paste(picture.image.resize(size, Image.Resampling.BOX), (x, y + LINE))
    return sheet
