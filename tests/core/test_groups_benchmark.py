"""The benchmark's scorer must see each kind of harm, or its figures mean nothing."""

import pytest

from benchmarks.grouping.labels import judge, read_labels
from conform_core.groups import resolve_groups

PROMPT = "two people: a man with red hair on the left, a woman with blue hair, a cat, no hat. The lady smiles."
LABELS = "~people @2 / !man: red_hair @left / !woman lady: blue_hair / cat"


def verdict(groups):
    return judge(resolve_groups(PROMPT, groups).scene, read_labels(PROMPT, LABELS))


def test_a_right_scene_has_no_fault():
    right = verdict("man: red hair @left\nwoman: blue hair\ncat")
    assert (right.harms, right.unasked, right.is_owned_right) == ((), (), True)


@pytest.mark.parametrize(
    ("groups", "harm"),
    [
        ("man\nwoman\nhat", "no thing"),
        ("man\nwoman\nlady", "twice"),
        ("man\nwoman\npeople", "twice"),
        ("man\ncat", "a character lost"),
        ("man\nwoman\nred hair", "a part as a subject"),
    ],
)
def test_harms_are_named(groups, harm):
    assert verdict(groups).harms[0].startswith(harm)


@pytest.mark.parametrize("groups", ["man: blue#1 hair#2\nwoman: red#1 hair#1", "man\nwoman"])
def test_swapped_or_missing_parts_are_not_right(groups):
    assert verdict(groups).is_owned_right is False


def test_a_place_or_a_count_must_have_been_asked_for():
    assert verdict("man @left\nwoman @right\ncat @3").unasked == ("woman @right", "cat @3")
