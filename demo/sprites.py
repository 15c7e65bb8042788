"""The toys' VAE: each latent cell is drawn as the tile of pixel art whose code is nearest."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

from .world import AMPLITUDE, CHANNELS, COLOURS, HALVES, KINDS, ROWS, cell_code

TILE = 8  # pixels of art along a cell's side
ZOOM = 64  # picture pixels along it, so that the stock 512 px empty latent is the trained grid

# Left halves. c: the part's colour, s: its shade, f: fur, e: darker fur, l: light, p: pink, k: black.
CAP = "........ ......cc ....cccc ...ccccc ...ccccc ...ccccc ..ssssss ..ffffff"
COAT = "...ccccs .ccccccs cccccccs ccsccccs ccsccccs ffsccccs ..sssss. ..ffff.."
EARS = {
    "cat": "........ ........ f....... ff...... fpf..... fpf..... fp...... ff......",
    "dog": "........ ........ ........ ........ ........ ........ .e...... ee......",
    "fox": "........ k....... kk...... fff..... flf..... flf..... fl...... .f......",
    "bear": "........ ........ ........ .ff..... fef..... fef..... .f...... .f......",
    "rabbit": ".ff..... fpf..... fpf..... fpf..... fpf..... fpf..... .f...... ........",
    "pig": "........ ........ ........ ........ ee...... eee..... .e...... ........",
}
FACES = {
    "cat": ".fffffef .ffflfff .fffkfff llffffff .ffffffp llffffkf ..ffffff ....ffff",
    "dog": "eeffffff eeffkfff eeffkffl eeffflll eefffllk ee.fflll ...fflkk ....fllp",
    "fox": ".fffffff ffffkfff lfffkfff llffffff .lllffff ..llllff ....lllk ......ll",
    "bear": ".fffffff ffffkfff ffffkfff ffffflll fffflllk ffffllll .fffflkk ..ffffll",
    "rabbit": "..ffffff ..ffkfff .fffkfff .fffffff .fppfffp .fffffke ..fffffl ....fffl",
    "pig": ".fffffff ffffkfff ffffkfff fffffeee fffffeke fffffeee .fffffff ..ffffff",
}
FUR = {
    "cat": (140, 146, 158),
    "dog": (205, 160, 100),
    "fox": (240, 125, 35),
    "bear": (130, 82, 48),
    "rabbit": (232, 216, 190),
    "pig": (250, 170, 185),
}
CLOTH = {
    "red": (228, 36, 44),
    "green": (48, 190, 70),
    "blue": (44, 110, 250),
    "yellow": (252, 222, 40),
    "purple": (165, 66, 220),
    "white": (252, 252, 252),
    "": (0, 0, 0),
}
BACKGROUND = (34, 40, 54)


class Cell(NamedTuple):
    row: int
    half: int
    colour: str
    kind: str


def draw_tile(cell: Cell) -> Tensor:
    capped = "".join(cap if ear == "." else ear for cap, ear in zip(CAP, EARS[cell.kind], strict=True))
    cloth, fur = CLOTH[cell.colour], FUR[cell.kind]
    inks = {".": BACKGROUND, "l": (255, 244, 228), "p": (244, 120, 150), "k": (16, 14, 18), "c": cloth, "f": fur}
    shades = {"s": [0.72 * value for value in cloth], "e": [0.7 * value for value in fur]}
    lines = (capped, FACES[cell.kind], COAT)[cell.row].split()
    tile = torch.tensor([[(inks | shades)[pixel] for pixel in line] for line in lines]) / 255
    return tile.flip(1) if cell.half else tile


CELLS = [
    Cell(row, half, colour, kind)
    for row in range(ROWS)
    for half in range(HALVES)
    for colour in (("",) if row == 1 else COLOURS)
    for kind in KINDS
]
# After those of `CELLS` come two more tiles: the background, and a check pattern for a cell that is near no code.
EMPTY, GARBLED = len(CELLS), len(CELLS) + 1


class Sprites(torch.nn.Module):
    """Pixels are (batch, RGB, height, width) from -1 to 1, as ComfyUI's VAE takes and gives them."""

    def __init__(self) -> None:
        super().__init__()
        checks = (torch.arange(TILE)[:, None, None] // 2 + torch.arange(TILE)[:, None] // 2) % 2
        plain = torch.tensor(BACKGROUND).expand(TILE, TILE, 3) / 255
        self.tiles = torch.stack([*map(draw_tile, CELLS), plain, plain + 0.3 * checks]) * 2 - 1
        self.codes = torch.stack([*(cell_code(*cell) for cell in CELLS), *torch.zeros(2, CHANNELS)])

    def read(self, pixels: Tensor, zoom: int = ZOOM) -> Tensor:
        """The index of the tile that each cell shows: (batch, height, width)."""
        art = F.avg_pool2d(pixels, zoom // TILE)
        cells = rearrange(art, "b c (h y) (w x) -> b h w (y x c)", y=TILE, x=TILE)
        return torch.cdist(cells, self.tiles.flatten(1).to(cells)).argmin(-1)

    def encode(self, pixels: Tensor) -> Tensor:
        return self.codes.to(pixels)[self.read(pixels)].movedim(-1, 1)

    def art(self, samples: Tensor) -> Tensor:
        """The picture before it is enlarged."""
        distance, nearest = torch.cdist(samples.movedim(1, -1), self.codes[:GARBLED].to(samples)).min(-1)
        tiles = self.tiles.to(samples)[nearest.where(distance <= AMPLITUDE, GARBLED)]
        return rearrange(tiles, "b h w y x c -> b c (h y) (w x)")

    def decode(self, samples: Tensor) -> Tensor:
        return F.interpolate(self.art(samples), scale_factor=ZOOM // TILE)
