import pytest
from comfyui_conform.conform_core.chips import chips_for, move_word
from comfyui_conform.conform_core.groups import GroupsError, resolve_groups
from hypothesis import given
from hypothesis import strategies as st

PROMPT = "a red backpack and a green suitcase"


def grouping(prompt, groups):
    return [word.group for word in chips_for(prompt, groups).words]


def test_automatic_chips_are_the_groups_that_a_run_uses():
    chips = chips_for(PROMPT, " \r\n")
    assert chips.automatic
    assert [word.text for word in chips.words] == PROMPT.split()
    assert grouping(PROMPT, "") == grouping(PROMPT, resolve_groups(PROMPT).text) == [None, 0, 0, None, None, 1, 1]


@pytest.mark.parametrize(
    ("word", "group", "expected"),
    [
        (1, 1, "backpack\nred green suitcase"),
        (1, None, "backpack\ngreen suitcase"),
        (3, 8, "red backpack\ngreen suitcase\nand"),
    ],
)
def test_a_move_starts_from_the_automatic_groups(word, group, expected):
    assert move_word(PROMPT, "", word, group) == expected


def test_taking_out_the_last_word_does_not_go_back_to_automatic():
    assert grouping(PROMPT, move_word(PROMPT, "red", 1, None)) == [None] * 7


WORDS = st.sampled_from(["red", "RED", "cat", "t-shirt", "café", "🐱", "猫", "none", "(blue:1.2)", "{pink|grey}", "a,"])


@given(st.lists(WORDS, min_size=1, max_size=8), st.data())
def test_a_move_changes_that_word_alone(words, data):
    prompt, groups = " ".join(words), ""
    for _ in range(5):
        before = grouping(prompt, groups)
        word = data.draw(st.integers(0, len(before) - 1))
        before[word] = data.draw(st.sampled_from([None, *range(len(set(before) - {None}) + 1)]))
        groups = move_word(prompt, groups, word, before[word])
        remaining = sorted(set(before) - {None})
        assert grouping(prompt, groups) == [None if group is None else remaining.index(group) for group in before]


@pytest.mark.parametrize("colour", ["red", "blue"])
@pytest.mark.parametrize("ending", ["", "-haired"])
def test_edited_groups_hold_whichever_choice_is_picked(colour, ending):
    groups = move_word(f"tiny {{red|blue}}{ending} cat and a green dog", "", 0, None)
    picked = resolve_groups(f"tiny {colour}{ending} cat and a green dog", groups)
    assert picked.text == f"{colour}{ending} cat\ngreen dog"


@pytest.mark.parametrize("choice", ["{dark red|blue}", "{red|}", "{red|{blue|green}}"])
def test_choices_that_a_click_cannot_name_are_read_only(choice):
    chips = chips_for(f"a {choice} cat", "")
    assert not chips.editable
    assert "type the groups" in chips.note
    with pytest.raises(GroupsError, match="type the groups"):
        move_word(f"a {choice} cat", "", 0, 0)


def test_groups_outlive_a_word_that_left_the_prompt():
    prompt, groups = PROMPT.replace("red", "pink"), "red backpack\ngreen suitcase"
    assert '"red" is not in the prompt' in chips_for(prompt, groups).error
    assert move_word(prompt, groups, 1, 0) == "pink backpack\ngreen suitcase"
