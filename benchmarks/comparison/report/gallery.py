"""Chooses the pictures that the report shows, and encodes them within a budget."""

import base64
import io
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
from PIL.Image import Image

from ..records import Results
from ..statistics import rows_by_prompt_set

LARGEST_PIXEL_ART = 128  # up to this side, a picture is kept exact and shown with sharp pixels


@dataclass(frozen=True)
class Budget:
    scenes: int
    pictures: int
    side: int  # pixels
    characters: int


SHEETS = Budget(scenes=8, pictures=72, side=320, characters=5_000_000)
VOTE = Budget(scenes=60, pictures=192, side=512, characters=16_000_000)


@dataclass(frozen=True)
class Scene:
    """Every arm's picture of one prompt and seed."""

    prompt: int
    seed: int
    pictures: list[str]  # data URIs, in the arms' order
    pixel_art: bool


def scene_order(results: Results) -> list[tuple[int, int]]:
    """Every (prompt, seed): the prompt sets take turns, and no prompt comes again before all have come."""
    shuffle = np.random.default_rng(0).permutation
    turns = zip_longest(*map(shuffle, rows_by_prompt_set(results).values()))
    prompts = [int(prompt) for turn in turns for prompt in turn if prompt is not None]
    return [(prompt, (prompt + lap) % results.seeds) for lap in range(results.seeds) for prompt in prompts]


def is_pixel_art(picture: Image) -> bool:
    return max(picture.size) <= LARGEST_PIXEL_ART


def data_uri(picture: Image, side: int) -> str:
    kind = "png" if is_pixel_art(picture) else "jpeg"
    small, file = picture.convert("RGB"), io.BytesIO()
    small.thumbnail((side, side), reducing_gap=1)
    small.save(file, kind, quality=85)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def encode(results: Results, order: list[tuple[int, int]], budget: Budget) -> list[Scene]:
    """As many of the first scenes as the budget holds."""
    scenes, characters = [], 0
    for prompt, seed in order[: min(budget.scenes, max(1, budget.pictures // len(results.arms)))]:
        pictures = [results.picture(arm, prompt, seed) for arm in results.arms]
        uris = [data_uri(picture, budget.side) for picture in pictures]
        characters += sum(map(len, uris))
        if characters > budget.characters:
            break
        scenes.append(Scene(prompt, seed, uris, is_pixel_art(pictures[0])))
    return scenes


def choose_scenes(results: Results) -> tuple[list[Scene], list[Scene]]:
    """For the contact sheets, and for the vote. They share none, since the sheets name the arms."""
    order = scene_order(results)
    sheets = encode(results, order[: max(1, len(order) // 2)], SHEETS)
    return sheets, encode(results, order[len(sheets) :], VOTE) if len(results.arms) > 1 else []
