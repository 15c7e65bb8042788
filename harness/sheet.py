"""A labelled contact sheet of plain beside guided pictures."""

import math
import textwrap

from PIL import Image, ImageDraw, ImageFont

PAIRS_PER_ROW = 3
LINE = 26
GAP = 6


def contact_sheet(title: str, pairs: dict[int, tuple[Image.Image, Image.Image]], cell: int) -> Image.Image:
    """`pairs` has the plain and the guided picture of each seed; `cell` is a picture's width on the sheet."""
    first = next(iter(pairs.values()))[0]
    size = cell, round(cell * first.height / first.width)
    pair_width, pair_height = 2 * cell + 5 * GAP, size[1] + LINE + 2 * GAP
    width = min(len(pairs), PAIRS_PER_ROW) * pair_width
    lines = textwrap.wrap(title, width // 11)
    top = LINE * len(lines) + 3 * GAP
    sheet = Image.new("RGB", (width, top + math.ceil(len(pairs) / PAIRS_PER_ROW) * pair_height), "white")
    pen = ImageDraw.Draw(sheet)
    pen.text((2 * GAP, 2 * GAP), "\n".join(lines), "black", ImageFont.load_default(20))
    for index, (seed, pictures) in enumerate(pairs.items()):
        row, column = divmod(index, PAIRS_PER_ROW)
        for side, (label, picture) in enumerate(zip((f"seed {seed}, plain", "guided"), pictures, strict=True)):
            x, y = 2 * GAP + column * pair_width + side * (cell + GAP), top + row * pair_height
            pen.text((x, y + GAP), label, "black", ImageFont.load_default(15))
            sheet.paste(picture.resize(size, Image.Resampling.BOX), (x, y + LINE))
    return sheet
