import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from conform_core.heads import Heads, on_grid, working_grid
from conform_core.maps import markers, word_maps

seeds = st.integers(0, 2**31)
APART = 0.1 * torch.tensor([[[1.0, 0.01]], [[0.01, 1.0]]])
ALIKE = torch.tensor([[[0.4, 0.1]], [[0.41, 0.1]]])


def layer(*pictures):
    return torch.stack([torch.stack(heads) for heads in pictures])


@given(seeds, st.integers(1, 20))
def test_word_maps_are_columns_of_the_attention_matrix(seed, words):
    generator = torch.Generator().manual_seed(seed)
    q, k, mask = (torch.randn(shape, generator=generator) for shape in [(2, 3, 5, 8), (2, 3, 20, 8), (2, 1, 1, 20)])
    positions = torch.randperm(20, generator=generator)[:words]
    expected = (0.3 * q @ k.mT + mask).softmax(-1)[..., positions].mT
    assert torch.allclose(word_maps(q, k, markers(k, positions), words, mask, 0.3), expected, atol=1e-6)


def test_a_faint_head_that_tells_subjects_apart_outweighs_strong_ones_that_do_not():
    assert torch.allclose(
        Heads([layer([ALIKE, APART]), layer([ALIKE, ALIKE])], torch.eye(2)).mean()[0], APART, atol=1e-3
    )


def test_each_picture_has_its_own_depth_and_reads_nothing_past_it():
    layers = [layer([APART], [ALIKE]), layer([0.01 * APART.flip(0)], [APART]), layer([ALIKE], [ALIKE])]
    depth = Heads(layers, torch.eye(2)).needed_depth()
    assert depth.tolist() == [1, 2]
    assert torch.allclose(Heads(layers[:2], torch.eye(2), depth).mean()[0], APART)


def two_places(shift=0):
    places = torch.zeros(2, 8, 8)
    places[0, 1:4, :3] = places[1, 4:7, 5:] = 1
    return places.roll(shift, 1)


@given(seeds)
def test_loud_heads_that_follow_the_noise_lose_to_faint_ones_that_share_a_layout(seed):
    speckles = (torch.rand(10, 2, 8, 8, generator=torch.Generator().manual_seed(seed)) < 0.15).float()
    faint = [0.002 + 0.05 * two_places()] * 3
    heads = Heads([layer([*speckles]), layer(faint)], torch.eye(2))
    assert heads.needed_depth().item() == 2
    assert heads.merit[0, 10:].sum() > 0.8 * heads.merit.sum()


def test_a_coarse_layers_speckles_do_not_pass_for_smooth_when_enlarged():
    checks = (torch.arange(4)[:, None] + torch.arange(4)) % 2
    speckled = torch.stack([checks, 1 - checks]).float()
    speckled[0, 0, :] = speckled[1, 3, :] = 1
    heads = Heads([layer([0.002 + 0.01 * two_places()]), layer([speckled] * 4)], torch.eye(2))
    assert heads.mean().shape == (1, 2, 8, 8)
    assert heads.needed_depth().item() == 1


def test_a_head_alone_in_its_view_counts_for_far_less_than_each_of_two_that_agree():
    [[first, second, alone]] = Heads([layer([two_places(), two_places(), two_places().flip(0)])], torch.eye(2)).merit
    assert first == second > 10 * alone > 0


def test_heads_past_a_pictures_depth_lend_no_support():
    early, late = layer([two_places(), two_places(4)]), layer([two_places(4)] * 5)
    expected = Heads([early], torch.eye(2)).mean()
    assert torch.allclose(Heads([early, late], torch.eye(2), torch.tensor([1])).mean(), expected)


def test_a_head_that_ignores_the_nouns_does_not_dim_the_maps():
    assert torch.allclose(Heads([layer([APART, 0 * APART])], torch.eye(2)).mean()[0], APART)


@pytest.mark.parametrize("grid", [(1, 1), (4, 4)])
def test_even_maps_give_their_plain_mean(grid):
    maps = torch.tensor([0.1, 0.3]).view(1, 2, 1, 1, 1).expand(1, 2, 2, *grid)
    assert torch.allclose(Heads([maps], torch.eye(2)).mean(), torch.tensor(0.2))


@pytest.mark.parametrize(("grid", "pooled"), [((8, 8), (8, 8)), ((64, 64), (16, 16)), ((48, 84), (12, 21))])
def test_large_grids_are_pooled_and_keep_their_shape(grid, pooled):
    assert on_grid(torch.ones(1, 2, 3, *grid), working_grid(grid)).shape == (1, 2, 3, *pooled)
