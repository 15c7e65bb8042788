import pytest

from conform_core.groups import resolve_groups
from conform_core.groups.automatic import MAX_GROUPS

CASES = {
    "a cat and a dog": "cat | dog",
    "a zorblax and a green quux": "zorblax | green quux",
    "a red square and a white cross": "red square | white cross",
    "a photo of a purple orange left of two traffic lights": "purple orange | traffic lights",
    "a white wine glass and a brown dining table": "white wine glass | brown dining table",
    "1girl, silver_hair, green eyes, looking at viewer": "1girl | silver hair | green eyes",
    "The van is yellow and the mug on the desk is dark green.": "van yellow | mug dark green | desk",
    "A dog naps near a fireplace. The dog is black and tan.": "dog black tan | fireplace",
    "a horse made of driftwood and a woman in red": "horse driftwood | woman red",
    "a pair of boots beside a bowl of soup": "boots | bowl soup",
    "a tall, thin man and a black and white cat": "tall thin man | black white cat",
    "An old pickup rusts while gulls circle a red-haired pilot": "old pickup | gulls | red-haired pilot",
    "young woman pink hair leather jacket smoking a cigar": "young woman | pink hair | leather jacket | cigar",
    "robot watering plants, glowing sword": "robot | plants | glowing sword",
    "masterpiece, very cute fox, soft lighting, 85mm, fashion photography, by Jan Steen, owl": "fox | owl",
    "score_9, BREAK (red:1.3) ((cat)), <lora:blue_dog:1> embedding:cow miku \\(vocaloid\\)": "red cat | miku",
    'a sign that says "blue moon" on a wall 🐶': "sign | wall",
    "a piñata and a crème brûlée": "piñata | crème brûlée",
}


def found(prompt):
    return " | ".join(" ".join(word.text for word in group) for group in resolve_groups(prompt).groups)


@pytest.mark.parametrize("prompt", CASES)
def test_subjects_come_with_their_attributes(prompt):
    assert found(prompt) == CASES[prompt]
    assert resolve_groups(prompt).note == ""


@pytest.mark.parametrize("gap", ["  ", "\t", "\u00a0", "\n", "\r\n"])
def test_case_and_spacing_change_nothing(gap):
    assert found("A Red Cat AND A BLUE DOG".replace(" ", gap)) == "Red Cat | BLUE DOG"


def test_a_line_end_parts_tags():
    assert found("cat\r\nblue dog\r\nfox") == "cat | blue dog | fox"


def test_a_long_prompt_keeps_the_first_subject_and_those_with_colours():
    prompt = "a fox, " + "a hut, " * MAX_GROUPS + "a wooden cart, a red hen"
    assert found(prompt) == "fox | " + "hut | " * (MAX_GROUPS - 3) + "wooden cart | red hen"
    assert f"{MAX_GROUPS + 3} subjects" in resolve_groups(prompt).note


@pytest.mark.parametrize(
    "prompt",
    [
        "un gato rojo y un perro azul",
        "ein roter Rucksack und ein grüner Koffer",
        "un chat noir et un chien blanc",
        "красный кот и синяя собака",
        "红色的背包和绿色的手提箱",
    ],
)
def test_another_language_gets_a_note_and_no_guess(prompt):
    resolved = resolve_groups(prompt)
    assert (resolved.groups, resolved.text) == ((), "none")
    assert "English only" in resolved.note


def test_a_mixed_prompt_keeps_its_english_groups_and_says_so():
    prompt = "red cat, 背包, blue dog"
    assert found(prompt) == "red cat | blue dog"
    assert "skipped" in resolve_groups(prompt).note


@pytest.mark.parametrize("prompt", ["", "a red cat", "best quality, 8k"])
def test_fewer_than_two_groups_come_with_a_note(prompt):
    assert "two subjects" in resolve_groups(prompt).note
