"""Works out where one prompt's words and one picture's cells lie in each block, from which rows move when they do."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import comfy.samplers
import torch
from torch import Tensor, nn

from ..families.listener import Site
from ..families.transformer_tap import Spot
from ..text.conditioning import scene_of
from .hollow import CHANNELS, Hollow, Seen

# Cells along a token's side. On a small latent several give the same count, and the usual ones win.
PATCHES = sorted(range(1, 65), key=lambda side: side.bit_count() > 1)
STILL = 0.05  # of the largest movement


class Unfit(Exception):
    """Why a model cannot be guided, as the end of a sentence."""


class Finding(NamedTuple):
    spot: Spot
    call: int  # among all of its block's


def made_up(shape: tuple[int, ...], seed: int) -> Tensor:
    """Halves, which add up exactly in any order and precision."""
    return torch.randint(-4, 5, shape, generator=torch.Generator().manual_seed(seed)) / 2


def lopsided(count: int) -> Tensor:
    """Chooses about half of `count` things, so that no reversal, shift or shuffle of them looks the same."""
    chosen = made_up((count,), seed=2) > 0
    chosen[-2:-1] = False
    chosen[:2] = chosen[-1] = True
    return chosen


def moved(before: Tensor, after: Tensor) -> Tensor:
    """Which rows differ, with no channel louder than the rest."""
    if before.shape != after.shape:
        raise Unfit("it keeps other tokens for each picture and prompt")
    before, after = before.float(), after.float()
    distance = ((after - before).abs() / before.abs().mean(0).clamp(min=1e-6)).mean(1).cpu()
    return distance > STILL * distance.max()


def indices(chosen: Tensor) -> list[int]:
    return chosen.nonzero().flatten().tolist()


def sides_of(entry: dict[str, Any], latent: Tensor, sigma: Tensor) -> tuple[int, ...]:
    return tuple(_picture(entry, latent, sigma).shape[-2:])


def find_layout(hollow: Hollow, entry: dict[str, Any], noise: Tensor) -> dict[nn.Module, Finding]:
    """For the blocks, up to `hollow.last`, in which the picture attends to the prompt. It takes four passes."""
    latent, other = (made_up((1, *noise.shape[1:]), seed).to(noise) for seed in (0, 1))
    other += other == latent
    sides = sides_of(entry, latent, hollow.sigma)
    entry, reworded, tokens, length = _two_prompts(entry)

    def with_cells_changed(cells: Tensor) -> Seen:
        changed = latent.clone()
        picture, new = (_picture(entry, x, hollow.sigma) for x in (changed, other))
        picture.copy_(torch.where(cells.to(picture.device), new, picture))
        return hollow.run(entry, changed)

    base, by_words = hollow.run(entry, latent), hollow.run(reworded, latent)
    found = list(_calls_reached(base, with_cells_changed(torch.tensor(True)), by_words))
    if not found:
        raise Unfit("none of its blocks sends the picture's attention to the prompt through ComfyUI's attention")
    patch, grid = _grid(sides, len(found[0].pixels))
    pattern, telling = _pattern(grid, sides, patch)
    cells = pattern.repeat_interleave(patch, 0).repeat_interleave(patch, 1)[: sides[0], : sides[1]]
    by_pattern = with_cells_changed(cells)

    layout: dict[nn.Module, Finding] = {}
    for block, call, pixels, words in found:
        rows, first = base[block][call], pixels[0]
        patterned = moved(rows.queries, by_pattern[block][call].queries)[first : first + pattern.numel()]
        if pixels != list(range(first, first + pattern.numel())) or (patterned.view(grid) != pattern)[telling].any():
            raise Unfit("its picture's tokens do not lie row by row")
        start = words[0] - tokens[0]
        text = range(start, start + length)
        if words != [start + token for token in tokens] or start < 0 or text.stop > len(rows.keys):
            raise Unfit("its prompt's tokens do not keep their order")
        sizes = [tuple(map(len, earlier)) for earlier in base[block][:call]]
        spot = Spot(Site(grid, first, text), len(rows.queries), len(rows.keys))
        layout.setdefault(block, Finding(spot._replace(skip=sum(spot.fits(*size) for size in sizes)), call))
    return layout


class _Reached(NamedTuple):
    block: nn.Module
    call: int
    pixels: list[int]  # the queries that moved with the picture
    words: list[int]  # the keys that moved with the prompt


def _calls_reached(base: Seen, by_picture: Seen, by_words: Seen) -> Iterator[_Reached]:
    for block, calls in base.items():
        for call, (rows, pictured, worded) in enumerate(zip(calls, by_picture[block], by_words[block], strict=True)):
            pixels, words = indices(moved(rows.queries, pictured.queries)), indices(moved(rows.keys, worded.keys))
            if pixels and words:
                yield _Reached(block, call, pixels, words)


def _picture(entry: dict[str, Any], latent: Tensor, sigma: Tensor) -> Tensor:
    """A view of the entry's area, in the first of the latent's layers."""
    area = comfy.samplers.get_area_and_mult(entry | {"model_conds": {}}, latent, sigma).input_x
    return area[:, :, 0] if area.ndim == 5 else area


def _two_prompts(entry: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any], list[int], int]:
    """Made-up prompts of the entry's length, the tokens in which they differ, and that length.

    The tokens start at the first grouped word, since an edit model may splice its references in before it.
    """
    text, weights, mask = entry["cross_attn"], entry.get("t5xxl_weights"), entry.get("attention_mask")
    length = text.shape[1] if weights is None else len(weights)
    live = indices(mask[0]) if mask is not None and mask.shape == (1, length) else list(range(length))
    first_word = min([*scene_of(entry).words, *live[-4:]])
    live = [token for token in live if token >= first_word]
    tokens = [live[at] for at in indices(lopsided(len(live)))]
    if weights is not None:  # Anima's adapter makes one key of each T5 id, and multiplies it by this
        signs = torch.ones_like(weights).index_fill(0, torch.tensor(tokens, device=weights.device), -1)
        return entry | {"t5xxl_weights": signs.abs()}, entry | {"t5xxl_weights": signs}, tokens, length

    rows = made_up((1, length, CHANNELS), seed=3).to(text)
    # Tokens trade places, so their mean, which some models hand to every token, stays the same.
    traded = rows.clone()
    traded[:, tokens] = rows[:, tokens].roll(1, dims=1)
    first, second = (x.repeat(1, 1, -(-text.shape[2] // CHANNELS))[..., : text.shape[2]] for x in (rows, traded))
    return entry | {"cross_attn": first}, entry | {"cross_attn": second}, tokens, length


def _grid(sides: tuple[int, ...], count: int) -> tuple[int, tuple[int, ...]]:
    for patch in PATCHES:
        grid = tuple(math.ceil(side / patch) for side in sides)
        if math.prod(grid) == count:
            return patch, grid
    raise Unfit("its picture's tokens are no grid of square patches")


def _pattern(grid: tuple[int, ...], sides: tuple[int, ...], patch: int) -> tuple[Tensor, Tensor]:
    """The tokens to change, and those that tell: a model fills a partial patch with cells from elsewhere."""
    pattern, telling = lopsided(math.prod(grid)).view(grid), torch.zeros(grid, dtype=torch.bool)
    pattern[1:2, 0] = False  # unlike its mirror image in the diagonal
    telling[: sides[0] // patch, : sides[1] // patch] = True
    return pattern, telling
