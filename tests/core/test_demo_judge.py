import random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from demo.judge import SPRITES, Verdict, judge
from demo.rows import ROWS, requests
from demo.sprites import GARBLED
from demo.world import Animal, Figure, Request, latent_of, random_figures, random_request

CAT, DOG = Animal("cat", "red", "green"), Animal("dog", "blue", "white")
ASKED = Request((Animal("cat", cap="red"), Animal("dog", cap="blue")))
RIGHT = [Figure(CAT, 0, 0), Figure(DOG, 4, 2)]


def verdict(latent, request=ASKED):
    return judge((SPRITES.art(latent[None])[0].movedim(0, -1).numpy() + 1) / 2, request)


@given(st.integers(0, 2**31))
def test_every_training_caption_is_true_of_its_picture_even_with_noise(seed):
    rng = random.Random(seed)
    request = random_request(rng)
    figures = random_figures(request, rng)
    noise = 0.3 * torch.randn(16, 8, 8, generator=torch.Generator().manual_seed(seed))
    assert verdict(latent_of(figures) + noise, request) == (True, len(figures) == len(request.animals), False, True)


@pytest.mark.parametrize(
    ("figures", "asked", "expected"),
    [
        (RIGHT[:1], ASKED, Verdict(False, False, False, False)),
        ([RIGHT[0], Figure(DOG._replace(cap="red"), 4, 2)], ASKED, Verdict(False, False, False, True)),
        ([RIGHT[0], Figure(DOG, 1, 1)], ASKED, Verdict(False, False, True, False)),
        ([*RIGHT, Figure(DOG, 0, 6)], ASKED, Verdict(True, False, False, True)),
        (RIGHT, ASKED._replace(side="left"), Verdict(True, True, False, True)),
        (RIGHT, ASKED._replace(side="right"), Verdict(False, False, False, False)),
        ([Figure(CAT, 0, x) for x in (0, 2, 5)], Request((Animal("cat"),) * 2), Verdict(False, False, False, False)),
        ([], ASKED, Verdict(False, False, True, False)),
    ],
)
def test_each_kind_of_fault(figures, asked, expected):
    assert verdict(latent_of(figures), asked) == expected


def test_the_vae_is_exact_on_clean_pictures_and_shows_an_overcooked_cell_as_broken():
    latent = latent_of(RIGHT)[None]
    assert torch.equal(SPRITES.encode(SPRITES.decode(latent)), latent)
    assert (SPRITES.read(SPRITES.decode(2 * latent)) == GARBLED).sum() == 12


@pytest.mark.parametrize("row", ROWS)
def test_no_reported_prompt_is_tuned_on(row):
    assert not set(requests(row, "tune")) & set(requests(row, "report"))
