import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from conform_core.groups import GroupsError, prompt_words
from conform_core.groups.words import MAX_CHARACTERS


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("1girl, silver_hair, t-shirt", "1girl silver hair t shirt"),
        ("(red:1.3) ((cat)), (blue: .5 ) pokemon \\(creature\\),", "red cat blue pokemon creature"),
        ("red BREAK <lora:red_dress:0.8> break", "red break"),
        ("embedding:red_style cat,embedding:x,dog (embedding:y:1.2) cow", "cat dog cow"),
        ("cat // red\r\n/* blue\n*/ dog", "cat dog"),
        ("ratio 16:9", "ratio 16 9"),
        ("红色bag 👩🏽\u200d🚀🐶", "红 色 bag 👩🏽\u200d🚀 🐶"),
        ("नीला बैग", "नीला बैग"),
    ],
)
def test_words_leave_out_markup(prompt, expected):
    assert [word.text for word in prompt_words(prompt)] == expected.split()


def test_offsets_count_code_points():
    assert [(word.start, word.end) for word in prompt_words("🐶 red")] == [(0, 1), (2, 5)]


def test_keys_ignore_case_accents_and_width():
    spellings = ["café", unicodedata.normalize("NFD", "CAFÉ"), "cafe", "\uff43afe", "ca\u00adfe"]
    assert [word.key for word in prompt_words(" ".join(spellings))] == ["cafe"] * 5


@given(st.text())
def test_words_are_ordered_slices_of_any_text(text):
    done = 0
    for word in prompt_words(text):
        assert done <= word.start < word.end
        assert text[word.start : word.end] == word.text
        done = word.end


def test_the_length_limit_is_exact():
    assert len(prompt_words("a" * MAX_CHARACTERS)) == 1
    with pytest.raises(GroupsError, match="20,001 characters, and the limit is 20,000"):
        prompt_words("a" * (MAX_CHARACTERS + 1))
