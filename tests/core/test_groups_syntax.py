import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from conform_core.groups import GroupsError, format_groups, prompt_words, resolve_groups


def shown(prompt, groups):
    """The prompt, with each grouped word followed by its group's number."""
    ends = {word.end: n for n, group in enumerate(resolve_groups(prompt, groups).groups, 1) for word in group}
    return "".join(character + str(ends.get(at, "")) for at, character in enumerate(prompt, 1))


@pytest.mark.parametrize(
    ("prompt", "groups", "expected"),
    [
        ("a red cat and a red dog", "red dog\nred cat", "a red2 cat2 and a red1 dog1"),
        ("red cat red dog", "red cat\nred dog", "red1 cat1 red2 dog2"),
        ("a red tabby cat, red dog", "cat red", "a red1 tabby cat1, red dog"),
        ("red cat, blue cat", "blue cat\nred cat", "red2 cat2, blue1 cat1"),
        ("a cat and a cat", "cat\ncat", "a cat1 and a cat2"),
        ("a cat and a cat", "cat cat", "a cat1 and a cat1"),
        ("red cat, red dog", "red#2 cat", "red cat1, red1 dog"),
        ("red cat, red dog", "red cat\nred#1 dog", "red2 cat1, red1 dog2"),
        ("red cat, blue cat", "red#1 cat\ncat", "red1 cat1, blue cat2"),
        ("a blue cat", "red|blue cat", "a blue1 cat1"),
        ("red dog, a blue cat", "{red | blue} cat", "red dog, a blue1 cat1"),
        ("silver_hair, silver ring", "silver ring\nsilver_hair", "silver2_hair2, silver1 ring1"),
        ("a t-shirt, a shirt", "T-shirt\nshirt", "a t-shirt1, a shirt2"),
        ("(red:1.3) cat <lora:red:1>", "(red:1.3) cat", "(red1:1.3) cat1 <lora:red:1>"),
        ("红色的背包和绿色的箱子", "红色\uff0c背包\n绿色 箱子", "红色1的背包1和绿色2的箱子2"),
        ("a red cat and a dog", " None\n", "a red cat and a dog"),
        ("second to none", "none#1", "second to none1"),
    ],
)
def test_lines_take_the_right_occurrences(prompt, groups, expected):
    assert shown(prompt, groups) == expected


CLEAN = "red café\nred#1 suitcase"


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.upper(),
        CLEAN.replace("\n", "\r\n") + "\r\n",
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        "\n \n" + CLEAN.replace("\n", "  \n\n\t") + "\n\n",
        CLEAN.replace(" ", "\u00a0"),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace(" ", " , "),
        CLEAN.replace(" ", ";"),
        CLEAN.replace("#", " # "),
        CLEAN.replace("#1", "\uff03\uff11"),
        CLEAN.replace("é", "e"),
        unicodedata.normalize("NFD", CLEAN),
        '- "red", \u201ccafé\u201d.\n- "red#1", suitcase,',
    ],
)
@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_groups_as_people_type_them_give_the_clean_result(typed, form):
    prompt = unicodedata.normalize(form, "a red suitcase in a red café")
    assert resolve_groups(prompt, typed) == resolve_groups(prompt, CLEAN)
    assert [group[0].start for group in resolve_groups(prompt, typed).groups] == [20, 2]


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ("red cat\n\ngreen bakpack", 'line 3: "bakpack" is not in the prompt. The nearest word is "Backpack"'),
        ("pink|gren", '"pink|gren" is not in the prompt'),
        ("red#2", "can be at most 1"),
        ("red#0", "a number from 1"),
        ("red#two", "a number from 1"),
        ("red cat\nred backpack", 'line 2: "red" already belongs to line 1'),
        ("red red", "more often than the prompt has it"),
        ("red " * 257, "the limit is 256"),
    ],
)
def test_errors_name_the_cause(groups, message):
    with pytest.raises(GroupsError) as error:
        resolve_groups("a red cat and a green Backpack", groups)
    assert message in str(error.value)


def test_a_word_repeated_past_all_reason_needs_a_number():
    prompt = "cat " * 51
    with pytest.raises(GroupsError, match="over 50 times"):
        resolve_groups(prompt, "cat")
    assert resolve_groups(prompt, "cat#51").text == "cat#51"


def test_groups_for_an_empty_prompt_are_an_error():
    with pytest.raises(GroupsError, match="The prompt has no words"):
        resolve_groups("", "cat")


def test_repeats_are_numbered_only_when_nearness_would_choose_others():
    prompt = "red cat, red dog"
    assert format_groups(prompt, [[0, 1], [2, 3]]) == "red cat\nred dog"
    assert format_groups(prompt, [[2, 1], [], [0, 3]]) == "cat red#2\nred#1 dog"
    assert format_groups(prompt, []) == "none"


@pytest.mark.parametrize(("chosen", "message"), [([[0], [0, 1]], "chosen twice"), ([[2]], "no word 2"), ([[-1]], "-1")])
def test_a_bad_choice_of_words_is_an_error(chosen, message):
    with pytest.raises(GroupsError, match=message):
        format_groups("red cat", chosen)


def test_more_chosen_words_than_a_groups_text_holds_is_an_error():
    with pytest.raises(GroupsError, match="the limit is 256"):
        format_groups("cat " * 300, [range(257)])


WORDS = ["red", "Red", "cat", "none", "a", "and", "is", "café", "背", "包", "🐶", "2", "BREAK", "s", "made of", "glass"]
GAPS = [" ", " ", "", "-", "_", ", ", "\r\n", "'", " (", ":1.2) ", "#", "|", ". "]
prompts = st.lists(st.tuples(st.sampled_from(WORDS), st.sampled_from(GAPS)), max_size=14).map(
    lambda parts: "".join(word + gap for word, gap in parts)
)


@given(prompts, st.data())
def test_any_choice_of_words_survives_as_text(prompt, data):
    words = prompt_words(prompt)
    owners = data.draw(st.lists(st.integers(0, 3), min_size=len(words), max_size=len(words)))
    chosen = [indices for group in range(3) if (indices := [i for i, owner in enumerate(owners) if owner == group])]
    groups = resolve_groups(prompt, format_groups(prompt, chosen)).groups
    covered = [[i for i, word in enumerate(words) if any(w.start <= word.start < w.end for w in g)] for g in groups]
    assert covered == chosen


@given(prompts | st.text())
def test_automatic_groups_pasted_back_give_the_same_result(prompt):
    automatic = resolve_groups(prompt)
    pasted = resolve_groups(prompt, automatic.text)
    assert (pasted.groups, pasted.text) == (automatic.groups, automatic.text)


@given(prompts, prompts)
def test_any_groups_text_gives_disjoint_groups_or_a_groups_error(prompt, groups):
    try:
        resolved = resolve_groups(prompt + " " + groups, groups)
    except GroupsError as error:
        assert "line" in str(error)
    else:
        characters = [at for group in resolved.groups for word in group for at in range(word.start, word.end)]
        assert len(characters) == len(set(characters))
        assert resolve_groups(prompt + " " + groups, resolved.text).groups == resolved.groups
