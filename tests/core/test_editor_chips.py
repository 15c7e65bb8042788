import cProfile
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from conform_core.editor import chips_for, move_word
from conform_core.editor.alignment import align
from conform_core.editor.wildcards import Wildcards
from conform_core.groups import GroupsError, resolve_groups
from conform_core.scene import Phrase, Subject

PROMPT = "a red backpack and a green suitcase"
SHAPES = "a red square and a blue circle"
DRESSED = "a cat with a red cap and a dog with a blue coat"


def grouping(prompt, groups):
    return [word.group for word in chips_for(prompt, groups).words]


def run_of(prompt, groups):
    """The scene that a run gets."""
    return " / ".join(subject.label for subject in resolve_groups(prompt, groups).scene.subjects)


def clicked(prompt, groups=""):
    """The groups text that the editor writes for this scene."""
    return chips_for(prompt, "", chips_for(prompt, groups).subjects).groups


def test_automatic_chips_are_the_groups_that_a_run_uses():
    chips = chips_for(PROMPT, " \r\n")
    assert chips.automatic
    assert grouping(PROMPT, "") == grouping(PROMPT, resolve_groups(PROMPT).text) == [None, 0, 0, None, None, 1, 1]


def test_chips_keep_the_punctuation_and_show_owners_parts_and_marks():
    prompt = '"mira", (silver hair:1.2),\nred dress; 3 cats!'
    chips = chips_for(prompt, "mira: silver hair; red dress @left\ncats @3")
    assert "".join(word.before + word.text for word in chips.words) + chips.tail == prompt
    slots = [(word.group, word.part) for word in chips.words]
    assert slots == [(0, None), (0, 0), (0, 0), (0, 1), (0, 1), (None, None), (1, None)]
    assert [(subject.place, subject.count) for subject in chips.subjects] == [(("left",), 0), ((), 3)]


@pytest.mark.parametrize(
    ("word", "group", "expected"),
    [
        (1, 1, "backpack / red green suitcase"),
        (1, None, "backpack / green suitcase"),
        (3, 8, "red backpack / green suitcase / and"),
    ],
)
def test_a_move_starts_from_the_automatic_groups(word, group, expected):
    assert run_of(PROMPT, move_word(PROMPT, "", word, group)) == expected


def test_a_move_keeps_parts_and_marks():
    groups = move_word(DRESSED, "cat: red cap @left\ndog: blue coat @2", 4, None)
    assert run_of(DRESSED, groups) == "cat: cap @left / dog: blue coat @2"


def test_taking_out_the_last_word_does_not_go_back_to_automatic():
    assert grouping(PROMPT, move_word(PROMPT, "red", 1, None)) == [None] * 7


def test_an_emptied_subject_keeps_its_number():
    subjects = [Subject(Phrase(), place=("left",)), Subject(Phrase(words=(5, 6)), (Phrase(),))]
    for prompt in SHAPES, f"{SHAPES}, 4k":
        chips = chips_for(prompt, "", subjects, was=SHAPES)
        assert (chips.subjects, chips.groups) == (subjects, "* circle")


WORDS = ["red", "RED", "cat", "with", "cap", "t-shirt", "café", "🐱", "猫", "none", "(blue:1.2)", "{pink|grey}", "a,"]
PROMPTS = st.lists(st.sampled_from(WORDS), min_size=1, max_size=8).map(" ".join)


@st.composite
def scenes(draw, prompt):
    slots = [draw(st.none() | st.integers(0, 8)) for _ in chips_for(prompt, "").words]
    phrases = [Phrase(words=tuple(at for at, slot in enumerate(slots) if slot == own)) for own in range(9)]
    places, counts = st.sampled_from([(), ("left",), ("top", "right")]), st.sampled_from([0, 2, 5])
    return [Subject(phrases[at], tuple(phrases[at + 1 : at + 3]), draw(places), draw(counts)) for at in (0, 3, 6)]


def without_empties(subjects):
    return [replace(each, parts=tuple(part for part in each.parts if part.words)) for each in subjects if each.words]


@given(PROMPTS, PROMPTS, st.data())
def test_what_is_shown_is_what_the_groups_text_gives_after_any_clicks_and_any_edit(was, prompt, data):
    subjects = data.draw(scenes(was))
    assert chips_for(was, "", subjects).subjects == subjects
    for text in was, prompt, f"{prompt} {was}":
        chips = chips_for(text, "", subjects, was)
        assert not chips.error or "A run that picks" in chips.error
        assert chips_for(text, chips.groups).subjects == without_empties(chips.subjects)


@given(st.lists(st.sampled_from("abcd"), max_size=12), st.lists(st.sampled_from("abcde"), max_size=12))
def test_alignment_uses_no_word_twice_and_finds_all_that_can_be_found(old, new):
    found = align(old, new)
    assert len(set(found.values())) == len(found)
    assert sum(old[at] == new[to] for at, to in found.items()) == sum(
        min(map(list.count, (old, new), 2 * c)) for c in "abcd"
    )


@pytest.mark.parametrize("as_clicked", [False, True], ids=["typed", "clicked"])
@pytest.mark.parametrize(
    ("was", "groups", "prompt", "expected"),
    [
        (SHAPES, "red square\nblue circle", "a blue square and a red circle", "blue square / red circle"),
        (SHAPES, "red square\nblue circle", "a red circle and a blue square", "blue square / red circle"),
        (SHAPES, "red square @top\nblue circle", "a blue circle and a red square", "red square @top / blue circle"),
        (SHAPES, "red square\nblue circle", f"{SHAPES} and a green cross", "red square / blue circle / green cross"),
        (SHAPES, "red square\nblue circle", f"a red cross and {SHAPES}", "red square / blue circle / red cross"),
        (SHAPES, "red square\nblue circle", "a blue circle", "blue circle"),
        (SHAPES, "red square @top\nblue circle", "a red star and a blue circle", "red star @top / blue circle"),
        (SHAPES, "red square\nblue circle @2", "a red square and a blue star, 4k", "red square / blue star @2"),
        (SHAPES, "red square\nblue circle", "a big pink square and a circle", "big pink square / circle"),
        (SHAPES, "square @2\ncircle @3", "a blue square and a red star and a box", "square @2 / star @3 / box"),
        (
            DRESSED,
            "cat: red cap @top\ndog: blue coat",
            "a cat with a blue coat and a dog with a red cap",
            "cat: blue coat @top / dog: red cap",
        ),
        (
            "a cat with a red cap and a dog",
            "cat: red cap\ndog @top",
            DRESSED,
            "cat: red cap / dog: blue coat @top",
        ),
        (
            "1girl, mira, silver hair BREAK 1girl, noor, black hair",
            "mira: silver hair @left\nnoor: black hair",
            "1girl, mira, black hair BREAK 1girl, noor, silver hair",
            "mira: black hair @left / noor: silver hair",
        ),
        (
            "2girls BREAK silver hair, red dress BREAK black hair, blue suit",
            ": silver hair; red dress @left\n: black hair; blue suit",
            "2girls BREAK silver hair, blue suit BREAK black hair, red dress",
            ": silver hair; blue suit @left / : black hair; red dress",
        ),
        ("a cat left of a dog", "cat @left\ndog @right", "a cat right of a dog", "cat @right / dog @left"),
        ("two cats and a dog", "cats @2\ndog @top", "three cats and a dog", "cats @3 / dog @top"),
        # What the user left out stays out, and what they forced stays forced.
        (SHAPES, "square\nblue circle", "a green square and a pink circle", "square / pink circle"),
        (SHAPES, "red square", "a green square and a blue circle", "green square"),
        (SHAPES, "square blue#1\ncircle", f"{SHAPES}, 4k", "square blue / circle"),
        (SHAPES, "none", f"{SHAPES} and a green cross", ""),
        (
            "a red square and a red circle and a green cross",
            "red square\nred circle\ngreen cross",
            "a blue square and a red circle and a green cross",
            "blue square / red circle / green cross",
        ),
        (
            "a small red square and a big blue circle",
            "red square\nblue circle",
            "a small blue square and a big red circle",
            "blue square / red circle",
        ),
        (
            "czerwony plecak i zielona walizka",
            "czerwony plecak\nzielona walizka",
            "zielona plecak i czerwony walizka",
            "zielona plecak / czerwony walizka",
        ),
        ("红色背包和绿色箱子", "红色背包\n绿色箱子", "绿色背包和红色箱子", "绿色背包 / 红色箱子"),
    ],
)
def test_groups_follow_an_edit(was, groups, prompt, expected, as_clicked):
    chips = chips_for(prompt, clicked(was, groups) if as_clicked else groups, was=was)
    assert (run_of(prompt, chips.groups), chips.error) == (expected, "")


def test_typed_groups_are_left_as_typed_while_they_hold():
    groups = "RED|pink square\n\n  blue circle"
    assert chips_for(f"photo of {SHAPES}", groups, was=SHAPES).groups == groups


def test_groups_that_did_not_fit_the_old_prompt_are_not_rewritten():
    assert chips_for(SHAPES, "red square\nblue circel", was="a red square").groups == "red square\nblue circel"


def test_another_prompt_altogether_gets_automatic_groups():
    assert chips_for("photo of one white dog beside one black cat", "* square\n* circle", was=SHAPES).automatic


@pytest.mark.parametrize(
    ("prompt", "first"),
    [
        ("a {red|blue} {cat|{dog|fox}}", "a red cat"),
        ("{{a|b} c|d} {|e}f {g} h|i} {j|k", "a c f g h|i} j"),
        (r"\{a\|b\} \(c\) {d\|e|f}", r"{a|b} \(c\) d|e"),
        ("a // {b\nc /* d\n| */ e /* f", "a \nc  e /* f"),
    ],
)
def test_the_first_pick_is_one_that_the_page_can_make(prompt, first):
    assert Wildcards(prompt).text == first
    assert Wildcards(prompt, literal=True).text == prompt


@pytest.mark.parametrize(
    ("prompt", "groups", "picked", "expected"),
    [
        ("a {red|blue} cat and a green dog", "", "a blue cat and a green dog", "blue cat / green dog"),
        ("a {dark red|blue} cat and a dog", "", "a blue cat and a dog", "blue cat / dog"),
        ("a {red|} cat and a dog", "", "a  cat and a dog", "cat / dog"),
        ("a red {cat|{teddy bear|fox}} and a dog", "", "a red teddy bear and a dog", "red teddy bear / dog"),
        ("{a red cat|a blue fox}, a dog", "", "a blue fox, a dog", "blue fox / dog"),
        ("a red {coat|t-shirt}, a dog", "red coat\ndog", "a red t-shirt, a dog", "red t-shirt / dog"),
        ("tiny {red|blue} cat, dog", "red cat\ndog", "tiny blue cat, dog", "blue cat / dog"),
        (
            "tiny {red|blue}-haired cat, dog",
            "red-haired cat\ndog",
            "tiny blue-haired cat, dog",
            "blue-haired cat / dog",
        ),
    ],
)
def test_clicked_groups_hold_whichever_option_is_picked(prompt, groups, picked, expected):
    groups = clicked(prompt, groups)
    assert chips_for(prompt, groups).error == ""
    assert run_of(picked, groups) == expected


@pytest.mark.parametrize(("choice", "picked"), [("{red|green}", "green"), ("{dark red|blue}", "blue")])
def test_groups_follow_a_colour_that_becomes_a_choice(choice, picked):
    chips = chips_for(SHAPES.replace("red", choice), "red square\nblue circle", was=SHAPES)
    assert chips.error == ""
    assert run_of(SHAPES.replace("red", picked), chips.groups) == f"{picked} square / blue circle"


def test_an_option_that_would_fail_is_named_before_the_run():
    colours = "red|pink|grey|white|black|brown"
    chips = chips_for(f"a {{{colours}|teal}} square and a blue circle", f"{colours} square\nblue circle")
    assert chips.error.startswith('A run that picks "teal" will fail. Groups line 1:')


@pytest.mark.parametrize("first", ["red square", "square red#two"])
def test_one_wrong_line_is_blamed_and_the_others_stay(first):
    prompt, groups = "a blue square and a red circle and a green cross", f"{first}\nred circle\ngreen cross"
    assert chips_for(prompt, groups).error.startswith("Groups line 1:")
    assert run_of(prompt, move_word(prompt, groups, 0, None)).endswith("red circle / green cross")


def test_subjects_that_cannot_be_written_leave_the_groups_as_they_were():
    chips = chips_for("cat " * 300, "cat#1", [Subject(Phrase(words=tuple(range(300))))])
    assert (chips.groups, "too many words" in chips.error) == ("cat#1", True)
    with pytest.raises(GroupsError, match="each word once"):
        chips_for("cat", "", [Subject(Phrase(words=(1,)))])


def calls_to_follow(unit, groups):
    prompt = (unit * 800)[:800]
    with cProfile.Profile() as profile:
        chips_for(f"{prompt}{{a|b|c|d|e|f}}", groups, was=prompt)
    return sum(entry.callcount for entry in profile.getstats())


def test_no_prompt_takes_ten_times_the_work_of_prose():
    prose = calls_to_follow("A small red cat sleeps quietly beside the kitchen window. ", "cat#1\ncat#2")
    for unit in "{", "{a|", "{a|b}-", "{red|blue|a|b|c} a, ", "/* ", "a ":
        assert calls_to_follow(unit, "a#1\na#2") < 10 * prose, unit
    assert calls_to_follow("猫", "猫#1\n猫#2") < 10 * prose
