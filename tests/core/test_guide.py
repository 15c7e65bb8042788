"""The core's maths, against sums written out by hand."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from conform_core.guide import Guide
from conform_core.maps import blur
from conform_core.objectives import info_nce
from conform_core.schedule import Step
from conform_core.settings import Settings

seeds = st.integers(0, 2**31)


def random(seed, *shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed))


def read_maps(latent):
    return latent.softmax(1)


@given(seeds, st.lists(st.integers(1, 3), min_size=1, max_size=3), st.floats(0.05, 2))
def test_info_nce_is_the_mean_over_ordered_pairs(seed, sizes, temperature):
    labels = [group for group, size in enumerate([2, *sizes]) for _ in range(size)]
    maps = random(seed, 2, len(labels), 3, 4)

    def affinity(a, b):
        return math.exp(F.cosine_similarity(maps[1, a].flatten(), maps[1, b].flatten(), dim=0) / temperature)

    terms = [
        math.log(1 + sum(affinity(a, n) for n, label in enumerate(labels) if label != labels[a]) / affinity(a, p))
        for a, p in itertools.permutations(range(len(labels)), 2)
        if labels[a] == labels[p]
    ]
    assert info_nce(maps, torch.tensor(labels), temperature)[1] == pytest.approx(sum(terms) / len(terms), abs=1e-4)


@given(seeds, st.integers(2, 7), st.integers(2, 7))
def test_blur_is_the_authors_kernel(seed, height, width):
    maps = random(seed, 1, 1, height, width)
    line = torch.tensor([0.2119, 0.5761, 0.2119])
    expected = F.conv2d(F.pad(maps, (1, 1, 1, 1), mode="reflect"), torch.outer(line, line)[None, None])
    assert torch.allclose(blur(maps), expected, atol=5e-4)


@given(seeds, st.sampled_from(["paper", "fast"]))
def test_a_small_update_lowers_each_pictures_loss(seed, mode):
    guide, step = Guide([2, 1], Settings(mode)), Step(0, 2, 0.01 if mode == "fast" else 1)
    first = guide.update(random(seed, 2, 3, 4, 5), read_maps, step)
    assert (guide.update(first.latent, read_maps, step).loss < first.loss).all()


@given(seeds, st.floats(0.001, 0.1))
def test_a_fast_update_has_its_size_inside_the_region_and_none_outside(seed, size):
    latent, region = random(seed, 2, 2, 4, 6), (torch.arange(6) < 2).float()
    change = Guide([1, 1], Settings("fast")).update(latent, read_maps, Step(0, 1, size), region).latent - latent
    assert change[..., :2].square().mean((1, 2, 3)).sqrt().tolist() == pytest.approx([size, size], rel=1e-3)
    assert not change[..., 2:].any()


def test_one_token_groups_are_pushed_apart_without_previous_maps():
    guide, step = Guide([1, 1], Settings("paper", previous_maps=False)), Step(0, 2, 1)
    first = guide.update(random(0, 1, 2, 4, 5), read_maps, step)
    assert guide.update(first.latent, read_maps, step).loss < first.loss


def test_a_single_group_is_refused():
    with pytest.raises(ValueError, match="two or more groups"):
        Guide([3], Settings())
