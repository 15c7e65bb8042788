"""Chooses the pictures that the report shows, by a rule that never sees a score."""

import base64
import io
import math
from pathlib import Path
from typing import Any

from PIL import Image

from ..arms import PLAIN
from ..jobs import digest
from ..tables import Results, shown

LARGEST_PIXEL_ART = 128  # up to this side, a picture is kept exact and shown with sharp pixels
SHEET_PICTURES, VOTE_PICTURES = 36, 160
Scene = dict[str, Any]  # every arm's picture of one prompt and seed


def data_uri(path: str, side: int) -> str:
    with Image.open(path) as picture:
        kind, small = "png" if max(picture.size) <= LARGEST_PIXEL_ART else "jpeg", picture.convert("RGB")
    small.thumbnail((side, side))
    small.save(file := io.BytesIO(), kind, quality=85)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def job_of(path: str) -> str:
    """What a vote knows a picture's job by. It changes only with the pictures."""
    return Path(path).parent.name.rpartition("_")[2]


def scene(results: Results, text: str, seed: int, side: int) -> Scene:
    pictures = []
    for arm, scores in results.by_arm.items():
        row = scores.loc[text, seed]
        verdicts = [
            f"{measure.name}: {('no', 'yes')[int(value)] if measure.binary else shown(value, measure)}"
            for measure in results.measured[:4]
            if not math.isnan(value := row[measure.name])
        ]
        pictures.append({"arm": arm, "job": job_of(row.file), "uri": data_uri(row.file, side), "verdicts": verdicts})
    return {"text": text, "seed": int(seed), "pictures": pictures}


def choose_scenes(results: Results) -> tuple[list[Scene], list[Scene]]:
    """For the contact sheets, which name the arms, and for the vote. No scene changes sides as a run grows."""
    order = sorted(results.by_arm[PLAIN].index, key=lambda place: (place[1], digest(place[0])))
    named = [(text, seed) for text, seed in order if (int(digest(text), 16) + seed) % 3 == 0]
    blind = [(text, seed) for text, seed in order if (int(digest(text), 16) + seed) % 3 and results.others]
    arms = len(results.arms)
    sheets = [scene(results, text, seed, 320) for text, seed in named[: -(-SHEET_PICTURES // arms)]]
    return sheets, [scene(results, text, seed, 512) for text, seed in blind[: VOTE_PICTURES // arms]]
