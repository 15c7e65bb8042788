"""Owners, parts, stars, places and counts in a groups text, and scenes written back as one."""

import itertools
import random
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conform_core.groups import GroupsError, described_words, prompt_words, resolve_groups, write_scene
from conform_core.groups.automatic import read_text
from conform_core.scene import Phrase, Scene, Subject
from demo.rows import ROWS

GIRLS = "2girls BREAK mira, silver hair, red dress BREAK noor, black hair, blue suit, three green apples, a tall lamp"


def labels(prompt, groups="", **options):
    return [subject.label for subject in resolve_groups(prompt, groups, **options).scene.subjects]


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        ("mira: silver hair; red dress @left", ["mira: silver hair; red dress @left"]),
        ("noor: * hair; *suit\n* mira: * hair", ["noor: black hair; blue suit", "mira: silver hair"]),
        ("green apples @3\n* lamp", ["green apples @3", "tall lamp"]),
        (": silver hair; dress", [": silver hair; dress"]),
        ("@Left lamp @ TOP", ["lamp @top @left"]),
        ("lamp @bottom-right\napples @center", ["lamp @bottom @right", "apples @centre"]),
        ("mira\uff1asilver hair\uff1b\uff0a dress; \uff20right", ["mira: silver hair; red dress @right"]),
        ("(mira:1.2): (silver hair:0.8);", ["mira: silver hair"]),
        ("mira; silver hair, red dress", ["mira silver hair red dress"]),
    ],
)
def test_lines_give_subjects(groups, expected):
    assert labels(GIRLS, groups) == expected


def test_a_part_is_the_one_after_its_owner_where_the_prompt_does_not_say():
    prompt = "2girls, qq, ww, red hair, ww, blue hair"
    assert resolve_groups(prompt, "ww#2: hair").groups[0][1].start == prompt.rindex("hair")


def test_a_hex_colour_is_no_occurrence_number():
    prompt = "a #123456 sofa and a #E07A1F armchair"
    assert labels(prompt, "sofa #123456\n#e07a1f armchair") == ["123456 sofa", "E07A1F armchair"]


@pytest.mark.parametrize("count", [1, 6])
def test_a_count_that_is_not_acted_on_is_left_open_and_told(count):
    resolved = resolve_groups("cats and dogs", f"cats @{count}\ndogs")
    assert resolved.text == "cats\ndogs"
    assert f"count of {count}" in resolved.note


@pytest.mark.parametrize(("groups", "remedy"), [("none", "Empty the groups box"), ("lamp", "Add a line")])
def test_groups_with_nothing_to_guide_come_with_a_remedy(groups, remedy):
    assert remedy in resolve_groups(GIRLS, groups).note


@pytest.mark.parametrize(
    ("groups", "line", "message"),
    [
        ("mira\n\nlamp @up", 3, '"@up" is no place or count'),
        ("lamp @left @right", 1, "cannot all hold"),
        ("apples @2 @3", 1, "cannot all hold"),
        ("lamp\n@left", 2, "has no subject"),
        ("mira: hair noor: suit", 1, "two colons"),
        ("mira\nnoor: blue siut", 2, '"siut" is not in the prompt'),
    ],
)
def test_errors_carry_their_line(groups, line, message):
    with pytest.raises(GroupsError, match=f"line {line}: .*{message}") as error:
        resolve_groups(GIRLS, groups)
    assert error.value.line == line


SHAPES = "red square\nblue circle"
CONTRADICTIONS = [
    ("a blue square and a red circle", SHAPES, '"red" describes "circle", not "square"', "red#1 square\nblue#1 circle"),
    (
        "a green square and a blue circle and a red cross",
        SHAPES,
        '"red" describes "cross", not "square"',
        "red#1 square\nblue circle",
    ),
    (GIRLS, "mira: blue suit", 'gives "blue suit" to "noor", not to "mira"', "mira: blue suit#1"),
    (GIRLS, "mira: red hair", '"red" describes "dress", not "hair"', "mira: red#1 hair"),
    ("a cat to the right of a dog", "cat @left", 'puts "cat" at the right', "cat#1 @left"),
    ("two foxes", "foxes @3", 'asks for 2 of "foxes", not 3', "foxes#1 @3"),
]


@pytest.mark.parametrize(("prompt", "groups", "cause", "forced"), CONTRADICTIONS)
def test_groups_against_the_prompt_are_refused_by_name_unless_forced(prompt, groups, cause, forced):
    with pytest.raises(GroupsError, match=f"line 1: .*{cause}.*#1 to force it"):
        resolve_groups(prompt, groups)
    assert [sorted(label.split()) for label in labels(prompt, forced)] == [
        sorted(line.split()) for line in groups.splitlines()
    ]
    assert "#1" in resolve_groups(prompt, forced).text


def test_a_lenient_reading_keeps_what_still_holds():
    prompt = "a blue square and a red circle and a green cross"
    assert labels(prompt, "red square\nred circle\ngreen crosss\nowl", strict=False) == [
        "square",
        "red circle",
        "green",
    ]


def test_stars_follow_every_wildcard_colour():
    colours = ["red", "blue", "green", "gold", "pale pink", "orange", "black and white", "teal", "#FF8800", "navy blue"]
    for one, other in itertools.product(colours, repeat=2):
        expected = [f"{one} square", f"{other} circle"]
        found = labels(f"a {one} square and a {other} circle", "* square\n* circle")
        assert found == [label.replace(" and", "").replace("#", "") for label in expected]


def test_stars_are_written_only_where_they_mean_the_same():
    prompt = "a big red cat with blue eyes and a small green dog"
    scene = resolve_groups(prompt, "big red cat: blue eyes @left\ngreen dog").scene
    assert write_scene(prompt, scene, starred=True) == "* cat: * eyes @left\ngreen dog"
    assert described_words(prompt)[3] == (1, 2, 3)


def test_alternatives_are_forced_with_their_word():
    prompt = "a red dog and a pink cat"
    words = prompt_words(prompt)
    scene = Scene((Subject(Phrase(words=(words[2], words[5]))),))
    text = write_scene(prompt, scene, alternatives=lambda word: ["grey"] * (word.text == "pink"))
    assert labels(prompt.replace("pink", "grey"), text) == ["dog grey"]


@pytest.mark.parametrize("row", ROWS)
def test_the_demo_models_captions_read_right(row):
    for request in random.Random(0).sample(ROWS[row], 18):
        lines = []
        for animal, side in zip(request.animals, sorted(["left", "right"], key=request.side.__ne__), strict=False):
            parts = "; ".join(f"{getattr(animal, part)} {part}" for part in ("cap", "coat") if getattr(animal, part))
            lines.append(animal.kind + f": {parts}" * bool(parts) + f" @{side}" * bool(request.side))
        counted = [f"{request.caption.split()[1]} @{len(request.animals)}"]
        assert labels(request.caption) == (counted if request.is_count else lines)


WORDS = (
    "a the two 3 2girls 1girl 1boy mira Rose cat cats girl man hair hat dress bowl red blue silver orange long with in "
    "of and is has wears her his 's no one left none #1F4E79 t-shirt 背包 , , . BREAK ( ) :0) | @ *"
)
PIECES = [*WORDS.split(), "to the left of", "on the right", "made of", "a photo of", "\n"]
prompts = st.lists(st.sampled_from(PIECES), max_size=30).map(" ".join)


@settings(max_examples=100)
@given(prompts, st.booleans())
def test_an_automatic_scene_pasted_back_is_the_same(prompt, starred):
    automatic = resolve_groups(prompt)
    assert resolve_groups(prompt, automatic.text).scene.subjects == automatic.scene.subjects
    written = write_scene(prompt, automatic.scene, starred)
    assert resolve_groups(prompt, written).scene.subjects == automatic.scene.subjects


def shape(scene):
    """The letters of each owner and part, however they are cut into words."""
    return [
        (
            [{at for w in phrase.words for at in range(w.start, w.end)} for phrase in (s.owner, *s.parts)],
            s.place,
            s.count,
        )
        for s in scene.subjects
    ]


@given(prompts.map(lambda prompt: prompt.replace("t-", "")), st.booleans(), st.integers().map(random.Random))
def test_any_scene_survives_as_text(prompt, starred, rng):
    chosen = {}
    for word in prompt_words(prompt):
        chosen.setdefault((rng.randrange(5), rng.randrange(3)), []).append(word)
    subjects = []
    for number in range(3):
        owner, *parts = (Phrase(words=tuple(chosen.get((number, at), ()))) for at in range(3))
        place = rng.choice([(), ("left",), ("top", "right")])
        subjects.append(Subject(owner, tuple(part for part in parts if part.words), place, rng.choice([0, 2, 3])))
    scene = Scene(tuple(subject for subject in subjects if subject.words))
    assert shape(resolve_groups(prompt, write_scene(prompt, scene, starred)).scene) == shape(scene)


def calls(prompt, groups):
    read_text.cache_clear()
    counter = itertools.count()
    sys.setprofile(lambda *_: next(counter))
    try:
        resolve_groups(prompt, groups, strict=False)
    finally:
        sys.setprofile(None)
    return next(counter)


@pytest.mark.parametrize(
    ("piece", "groups"),
    [
        ("a red cat with a hat, ", ""),
        ("two cats. the cat ", ""),
        ("1girl, red hair BREAK ", ""),
        ("a photo of ", ""),
        ("no cat or ", ""),
        ("red cat ", "red#1 cat cat cat\n* cat#9: red"),
    ],
)
def test_work_grows_in_proportion_to_the_text(piece, groups):
    resolve_groups(piece)
    assert calls(piece * 80, groups) < 4.5 * calls(piece * 20, groups)


def test_the_lexicon_is_not_read_at_import():
    code = "from conform_core.groups import lexicon; assert lexicon._entries.cache_info().currsize == 0"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])
