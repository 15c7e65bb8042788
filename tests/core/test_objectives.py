"""The rival losses, against cases small enough to work out on paper and against SciPy."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import jensenshannon
from scipy.special import softmax

from conform_core.groups import find_nouns, resolve_groups
from conform_core.guide import Guide
from conform_core.objectives import a_star, attend_and_excite, divide_and_bind, total_variation
from conform_core.schedule import Step, plan
from conform_core.settings import Calibration, Settings

OBJECTIVES = ["conform", "attend_and_excite", "divide_and_bind", "a_star"]
seeds = st.integers(0, 2**31)


def picture(*maps):
    return torch.tensor([maps], dtype=torch.float64)


def random(seed, *shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed))


def test_attend_and_excite_looks_at_the_weakest_subjects_best_pixel():
    assert attend_and_excite(picture([[0.9, 0.1]], [[0.2, 0.3]], [[0.6, 0.0]])) == pytest.approx(0.7)


def test_total_variation_compares_neighbours():
    # Down: 0.1, 0.4, 0.2, 0.1. Across: 0.5, 0, 0.1.
    assert total_variation(picture([[0.0, 0.5], [0.1, 0.1], [0.3, 0.2]])).item() == pytest.approx(0.8 / 4 + 0.6 / 3)
    assert total_variation(picture([[0.0, 0.5, 0.4]])).item() == pytest.approx(0.3)


@pytest.mark.parametrize(("peak", "cut"), [(math.log(2), 0.2), (0.05, 0.3)])
def test_divide_and_bind_on_two_pixels(peak, cut):
    # The attribute lies on the other pixel, so after rescaling the two distributions mirror each other.
    high = 1 / (1 + math.exp(-peak))
    more, less = high - cut * high + 1e-5, 1 - high - cut * high + 1e-5
    share = more / (more + less)
    divergence = math.log(2) + share * math.log(share) + (1 - share) * math.log(1 - share)
    nouns, attributes = picture([[peak, 0]], [[0, 1]]), picture([[0, 0.3]], [[0, 0.5]])
    assert divide_and_bind(nouns, attributes, torch.tensor(5)).item() == pytest.approx(5 * divergence - peak)


@given(seeds, st.sampled_from([(0, 1), (0.18, 1), (0.2, 5), (0.4, 10), (0.9, 10)]))
def test_divide_and_bind_from_raw_maps(seed, stage):
    """Two attributes and a noun, a bare noun, and two ungrouped tokens."""
    time, weight = stage
    maps = 0.03 * random(seed, 1, 6, 3, 4).double()
    shares = softmax(100 * maps[0].numpy(), axis=0)

    def variation(noun):
        return np.abs(noun[1:] - noun[:-1]).mean() + np.abs(noun[:, 1:] - noun[:, :-1]).mean()

    noun, attribute = shares[2], shares[0] + shares[1]
    p, q = softmax(noun.ravel()), softmax(attribute.ravel() * noun.max() / attribute.max())
    cut = p.max() * (0.3 if variation(noun) < 0.1 else 0.2)
    divergence = jensenshannon(np.maximum(p - cut, 0) + 1e-5, np.maximum(q - cut, 0) + 1e-5) ** 2

    score = Guide([3, 1], Settings(objective="divide_and_bind", smoothing=False)).score(maps, time=time)
    assert score.loss.item() == pytest.approx(max(weight * divergence - variation(noun), -variation(shares[3])))
    goal = {1: 0.05, 5: 0.2, 10: 0.3}[weight]
    assert score.reached_goal.item() == (min(variation(noun), variation(shares[3])) >= goal)


def test_a_star_on_four_pixels():
    # From 0 to 1, these are [1, .5, 0, 0], [0, .25, 1, 0] and [0, 0, .5, 1].
    nouns = picture([[0.5, 0.3, 0.1, 0.1]], [[0, 0.1, 0.4, 0]], [[0.2, 0.2, 0.3, 0.4]])
    segregation = 0.25 / 2.75 + 0 + 0.5 / 2.75
    assert a_star(nouns, None).item() == pytest.approx(segregation)
    # Strong before: the first two pixels, the third, and the first.
    previous = picture([[0.9, 0.6, 0.4, 0]], [[0.1, 0.1, 0.2, 0.1]], [[1, 0, 0, 0]])
    retention = (1 - 1.5 / 3.5) + (1 - 1 / 2.25) + 1
    assert a_star(nouns, previous).item() == pytest.approx(segregation + retention)


def test_presence_adds_the_weakest_nouns_shortfall_to_the_contrast():
    # Sharpened, the first pixel is shared 1 : 1 : 2 and the second 1 : 3 : 1. The first group's noun comes first.
    maps = picture([[0.1, 0.1]], [[0.1, 0.1 + math.log(3) / 100]], [[0.1 + math.log(2) / 100, 0.1]])
    without, weighted = (
        Guide([2, 1], Settings(presence=weight, smoothing=False), is_noun=[True, False, True]).score(maps).loss
        for weight in (0, 2)
    )
    assert (weighted - without).item() == pytest.approx(2 * (1 - 1 / 4))


def test_presence_guides_the_first_step_that_the_paper_skips():
    latent, step = random(0, 1, 2, 4, 4), Step(0, 1, 1)
    assert Guide([1, 1], Settings()).update(latent, torch.sigmoid, step) is None
    assert (Guide([1, 1], Settings(presence=1)).update(latent, torch.sigmoid, step).latent != latent).any()


def refine(latent, objective, step):
    guide, updates = Guide([1, 1], Settings(objective=objective), sharpness=3), 0
    while updates < step.updates and (update := guide.update(latent, torch.sigmoid, step)):
        latent, updates = update.latent, updates + 1
    return latent, updates


@pytest.mark.parametrize("objective", ["attend_and_excite", "divide_and_bind"])
def test_each_picture_of_a_batch_stops_refining_at_its_own_goal(objective):
    latents = torch.cat([spread * (random(1, 1, 2, 5, 5) - 0.5) for spread in (0.5, 1, 2, 3, 5, 40)])
    step = Step(0, 40, 3, 0.4 if objective == "attend_and_excite" else 0)
    alone, updates = zip(*(refine(latent[None], objective, step) for latent in latents), strict=True)
    together, most = refine(latents, objective, step)
    assert len(set(updates)) > 2
    assert most == max(updates)
    assert torch.allclose(together, torch.cat(alone), atol=1e-4)


@given(seeds, st.sampled_from(OBJECTIVES), st.sampled_from([(4, 5), (1, 3)]), st.sampled_from([1e-4, 0.02, 1]))
def test_a_fast_update_has_its_size_however_faint_or_saturated_the_maps(seed, objective, grid, height):
    latent = random(seed, 2, 3, *grid)
    guide = Guide([2, 1], Settings("fast", objective=objective))
    update = guide.update(latent, lambda latent: height * latent.softmax(1), Step(0, 1, 0.01))
    assert not update.skipped.any()
    sizes = (update.latent - latent).square().mean((1, 2, 3)).sqrt()
    assert sizes.max() <= 0.0101
    # A peak's gradient touches only some cells, and on three cells a loss can be flat.
    assert sizes.min() > 0.002 or grid == (1, 3)


def test_a_step_that_holds_a_refinement_point_takes_its_goal_at_any_step_count():
    steps = plan([i / 7 for i in range(8)], Settings(), Calibration())
    assert [step.time for step in steps if step.updates > 1] == [0, 0.2, 0.4]


@pytest.mark.parametrize(
    ("prompt", "groups", "nouns"),
    [
        ("a red backpack and a green suitcase", "", ["backpack", "suitcase"]),
        ("The Car is RED.\r\nThe bench is blue", "", ["Car", "bench"]),
        ("a ring made of gold and a brown teddy bear", "", ["ring", "teddy bear"]),
        ("a bowl of red apples, a woman in black", "", ["bowl", "woman"]),
        ("a green orange and an orange (t-shirt:1.2)", "green orange\norange t-shirt", ["orange", "t-shirt"]),
        ("a red cat and a blue dog", "cat red\nblue", ["cat", "blue"]),
    ],
)
def test_a_groups_noun_is_found_wherever_it_stands(prompt, groups, nouns):
    resolved = resolve_groups(prompt, groups).groups
    found = zip(resolved, find_nouns(prompt, resolved), strict=True)
    assert [" ".join(group[index].text for index in indices) for group, indices in found] == nouns
