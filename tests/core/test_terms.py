"""The terms over a scene, on ideal maps."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from conform_core.guide import Guide
from conform_core.layout import GAP, centres, instances, miscount, misplacement
from conform_core.maps import blur
from conform_core.roles import Roles
from conform_core.scene import Phrase, Scene, Subject
from conform_core.schedule import Step
from conform_core.settings import Settings
from conform_core.steering import OTHERS, OWN, Steering, boost

seeds = st.integers(0, 2**31)


def box(rows, columns):
    heat = torch.full((16, 16), 0.01)
    heat[slice(*rows), slice(*columns)] = 1
    return heat


def thing(*words):
    return Phrase("", words, words[-1:])


# Each person's maps are: name, hair colour, hair, dress colour, dress.
PEOPLE = Scene(tuple(Subject(thing(n), (thing(n + 1, n + 2), thing(n + 3, n + 4))) for n in (0, 5)))
BODY, HAIR, DRESS = ([box(rows, columns) for columns in ((1, 7), (9, 15))] for rows in ((1, 15), (1, 5), (7, 15)))
AWAY = [box((15, 16), (0, 4)), box((15, 16), (12, 16))]
WRONG = {
    "hair swapped between the two": lambda n: [BODY[n], HAIR[1 - n], HAIR[1 - n], DRESS[n], DRESS[n]],
    "hair colours swapped between the two": lambda n: [BODY[n], HAIR[1 - n], HAIR[n], DRESS[n], DRESS[n]],
    "names off their bodies": lambda n: [AWAY[n], HAIR[n], HAIR[n], DRESS[n], DRESS[n]],
    "one's hair and dress colours swapped": lambda n: [
        BODY[n],
        *([DRESS[n], HAIR[n], HAIR[n]] if n else [HAIR[n], HAIR[n], DRESS[n]]),
        DRESS[n],
    ],
    "every word smeared over its person": lambda n: [BODY[n]] * 5,
}


def loss(scene, maps, **settings):
    return Guide(scene, Settings(**{"mode": "fast"} | settings)).score(torch.stack(maps)[None]).loss.item()


@pytest.mark.parametrize("mode", ["paper", "fast"])
@pytest.mark.parametrize("fault", WRONG)
def test_the_right_picture_of_two_people_has_the_lowest_loss(fault, mode):
    right = [heat for n in (0, 1) for heat in (BODY[n], HAIR[n], HAIR[n], DRESS[n], DRESS[n])]
    assert loss(PEOPLE, right, mode=mode) < loss(PEOPLE, WRONG[fault](0) + WRONG[fault](1), mode=mode) - 0.01


@pytest.mark.parametrize("objective", ["conform", "attend_and_excite", "divide_and_bind", "a_star"])
def test_no_objective_prefers_a_part_off_its_owner(objective):
    scene = Scene((Subject(thing(0), (thing(1),)), Subject(thing(2))))
    # Faint, as real maps are, and the part is as strong against what lies under it in both.
    on, off = ([0.02 * heat for heat in (BODY[0], part, BODY[1])] for part in (HAIR[0], HAIR[1]))
    assert loss(scene, on, objective=objective) <= loss(scene, off, objective=objective) + 1e-3


def test_owners_without_a_name_are_where_their_parts_are():
    scene = Scene(tuple(Subject(Phrase(), (thing(n), thing(n + 1))) for n in (0, 2)))
    assert loss(scene, [HAIR[0], DRESS[0], HAIR[1], DRESS[1]]) < loss(scene, [HAIR[0], DRESS[0], HAIR[0], DRESS[0]])


def test_centres_and_their_gap_on_six_cells():
    maps = torch.tensor([[[[1.0, 0, 0], [0, 3, 0]], [[0, 1, 1], [0, 2, 0]]]])
    assert centres(maps).tolist() == [[[0.75, 0.375], [0.5, 0.625]]]
    assert misplacement(maps, [("left",), ("right",)]).item() == pytest.approx(GAP - 0.25)
    assert misplacement(maps, [("top",), ("bottom",)]).item() == pytest.approx(GAP + 0.25)


@pytest.mark.parametrize(
    ("place", "rows", "columns"),
    [
        (("left",), (0, 16), (0, 4)),
        (("right",), (0, 16), (12, 16)),
        (("top", "right"), (0, 4), (12, 16)),
        (("bottom", "centre"), (12, 16), (6, 10)),
        (("centre",), (6, 10), (6, 10)),
    ],
)
def test_a_lone_subject_is_pulled_to_its_place_and_no_further(place, rows, columns):
    guide = Guide(Scene((Subject(thing(0), place=place),)), Settings("fast"))
    there, elsewhere = ((box(*at) ** 2)[None, None] for at in ((rows, columns), ((4, 6), (9, 11))))
    assert not guide.update(there, torch.clone, Step(0, 1, 0.001)).moved
    first = guide.update(elsewhere.log(), torch.exp, Step(0, 1, 0.05))
    assert guide.update(first.latent, torch.exp, Step(0, 1, 0.05)).loss < first.loss


@given(st.integers(2, 5))
def test_the_asked_number_of_blobs_has_the_lowest_count_loss(asked):
    corners = [(0, 0), (12, 12), (0, 12), (12, 0), (6, 6), (6, 12)]
    pictures = [blur(blur(sum(box((y, y + 4), (x, x + 4)) ** 2 for y, x in corners[:n]))) for n in range(1, 7)]
    assert miscount(torch.stack(pictures), asked).argmin() == asked - 1


@given(st.integers(0, 2**31), st.integers(2, 5), st.booleans())
def test_counted_things_are_asked_for_apart_and_within_their_side_or_mask(seed, asked, is_masked):
    noun = torch.rand(1, 12, 16, generator=torch.Generator().manual_seed(seed)) + 0.01
    noun[..., 8:] *= 0 if is_masked else 5
    peaks = instances(noun, asked, () if is_masked else ("left",))[0].argmax(1)
    cells = torch.stack([peaks // 16, peaks % 16], 1).float()
    assert cells[:, 1].max() < 8
    assert torch.pdist(cells).min() >= 3


def arrangement_of(subject):
    return Steering(Roles(Scene((subject,))), 1).bias(torch.ones(1, len(subject.words), 13, 21), True, True)


@given(seeds)
def test_the_contrary_of_a_described_scene_turns_the_colours_round_and_keeps_the_places(seed):
    subjects = (Subject(Phrase("", (0, 1), (1,)), place=("left",)), Subject(Phrase("", (2, 3), (3,))))
    maps = torch.rand(1, 4, 6, 9, generator=torch.Generator().manual_seed(seed))
    own, contrary = (Steering(Roles(Scene(subjects)), 1).bias(maps, True, True, way).pixels for way in (False, True))
    assert torch.allclose(own[:, :2] + contrary[:, :2], torch.tensor(OWN + OTHERS), atol=1e-5)
    assert torch.equal(own[:, 2], contrary[:, 2])


def test_a_boost_has_the_size_asked_for_unless_the_difference_is_fainter_or_not_a_number():
    difference = torch.tensor([[3.0, -3, 0], [1e-4, 1e-4, 1e-4], [torch.nan, torch.inf, 0], [0, 0, 0]])
    expected = torch.tensor([[0.02, -0.02, 0], [1e-4, 1e-4, 1e-4], [0, 0, 0], [0, 0, 0]])
    assert torch.allclose(boost(difference, 0.02), expected)


def test_a_count_is_not_steered():
    assert arrangement_of(Subject(thing(0), count=3)) is None


@pytest.mark.parametrize("place", [("left",), ("top", "right"), ("centre",), ("bottom", "centre")])
def test_steering_never_raises_a_placed_subject_and_leaves_it_room_at_its_place(place):
    bias = arrangement_of(Subject(thing(0), place=place)).pixels
    assert -0.5 < bias.max() <= 0
    assert misplacement(bias.exp(), [place]) < 0.1


def test_a_place_takes_the_subjects_parts_along_and_the_middle_leaves_head_and_feet():
    pixels, words = arrangement_of(
        Subject(Phrase("tall girl", (0, 1), (1,)), (Phrase("dress", (2,), (2,)),), ("centre",))
    )
    assert words.mT.tolist() == [[1, 1, 1]]
    assert pixels[0, 0, :, 10].min() > -0.5
