import csv
import io
import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.faithfulness.english import COLOURS, NUMBERS, plural, singular
from benchmarks.faithfulness.prompt_sets import ANIMALS, OBJECTS
from benchmarks.faithfulness.prompts import choose_prompts, load_cases
from benchmarks.faithfulness.records import BenchmarkError, Subject
from benchmarks.faithfulness.subjects import derive_subjects

PLURALS = {
    **{"cat": "cats", "bench": "benches", "mouse": "mice", "fly": "flies", "leaf": "leaves", "bus": "buses"},
    **{"sheep": "sheep", "cookie": "cookies", "monkey": "monkeys", "hot dog": "hot dogs", "dog": "dogs"},
    **{"wine glass": "wine glasses", "cup of tea": "cups of tea", "orange": "oranges", "woman": "women"},
}


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prompts")

    def load(name, content):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_cases(str(folder / name))

    return load


def jsonl(*records):
    return "\n".join(map(json.dumps, records))


def table(*rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def assert_phrases_follow_each_other(case):
    at = 0
    for subject in case.subjects:
        assert subject.phrase and subject.noun
        at = case.text.index(subject.phrase, at) + len(subject.phrase)


@pytest.mark.parametrize(
    ("name", "size", "coloured"),
    [("animal-animal", 66, 0), ("animal-object", 144, 1), ("object-object", 66, 2), ("multi-object", 30, 0)],
)
def test_the_papers_sets_have_each_pair_once(name, size, coloured):
    cases = load_cases(name)
    assert cases == load_cases(name)
    assert len(cases) == len({frozenset(subject.noun for subject in case.subjects) for case in cases}) == size
    for case in cases:
        assert len({colour for subject in case.subjects for colour in subject.attributes}) == coloured
        assert (sum(subject.count or 0 for subject in case.subjects) > 2) == (name == "multi-object")


@pytest.mark.parametrize("name", ["multi-object", "position", "count"])
def test_the_pack_is_asked_for_the_places_and_counts_that_are_judged(name):
    for case in load_cases(name):
        read = [(subject.phrase, subject.count, subject.place) for subject in derive_subjects(case.text)]
        assert read == [(subject.phrase, subject.count, subject.place) for subject in case.subjects]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        *[("animal-animal", ANIMALS), ("multi-object", ANIMALS), ("object-object", OBJECTS)],
        *[("animal-object", ANIMALS + OBJECTS), ("animal-object", COLOURS), ("object-object", COLOURS)],
    ],
)
def test_any_first_prompts_use_the_words_evenly(name, words):
    uses = Counter()
    for case in load_cases(name):
        uses.update(word for subject in case.subjects for word in (subject.noun, *subject.attributes))
        assert max(uses[word] for word in words) - min(uses[word] for word in words) <= 2


@pytest.mark.parametrize(("one", "many"), PLURALS.items())
def test_plurals(one, many):
    assert (plural(one), singular(many), singular(one)) == (many, one, one)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("TWO RED APPLES, 3 Mice", [("TWO RED APPLES", "apple", ("red",), 2), ("3 Mice", "mouse", (), 3)]),
        ("The car is red.", [("The car is red", "car", ("red",))]),
        ("a chair made of wood", [("a chair made of wood", "chair", ("wood",))]),
        ("a pink Piñata and a dog", [("a pink Piñata", "piñata", ("pink",)), ("a dog", "dog")]),
        ("a man without a hat", [("a man", "man")]),
        (
            "a cat with a red cap to the left of a dog",
            [
                ("a cat with a red cap", "cat", (), None, ("left",), (Subject("", "cap", ("red",)),)),
                ("a dog", "dog", (), None, ("right",)),
            ],
        ),
        ("a (red:1.2) cat, masterpiece", [("a (red:1.2) cat", "cat", ("red",))]),
        (
            "(a red:1.2) cat and a blue (dog)",
            [("(a red:1.2) cat", "cat", ("red",)), ("a blue (dog)", "dog", ("blue",))],
        ),
        ("一只猫", []),
    ],
)
def test_subjects_of_plain_prompts(load, text, expected):
    [case] = load("mine.txt", text)
    assert case.text == text
    assert case.subjects == tuple(Subject(*fields) for fields in expected)


def test_geneval_counts_are_exact_only_where_more_are_excluded(load):
    include = [{"class": "teddy bear", "count": 1, "color": "red"}, {"class": "bear", "count": 1.0}]
    include[1]["position"] = ["left of", 0]
    counting = {"include": [{"class": "knife", "count": 4}], "exclude": [{"class": "knife", "count": 5}]}
    position, count = load(
        "meta.jsonl",
        jsonl(
            {"tag": "position", "include": include, "prompt": "a photo of a bear left of a red teddy bear"},
            {"tag": "counting", "prompt": "a photo of four knifes"} | counting,
        ),
    )
    assert position.subjects == (
        Subject("a bear", "bear", place=("left",)),
        Subject("a red teddy bear", "teddy bear", ("red",), place=("right",)),
    )
    assert count.subjects == (Subject("four knifes", "knife", count=4),)
    assert (position.tag, count.tag) == ("position", "counting")


def test_geckonum_counts_only_whole_numbers(load):
    cases = load(
        "gecko.CSV",
        table(
            ("index", "prompt", "entities", "prompt_type"),
            (0, "Two white jars, one red jar and 4 olives.", "white jar:2, red jar:1, olive:4", "additive"),
            (1, "A box. There are no grains of rice in the box.", "grains of ric:no,box:1", "approx"),
            (2, "There is one pie and half of another pie.", "pie:1.5", "fractional"),
        ),
    )
    assert [[(subject.phrase, subject.noun, subject.count) for subject in case.subjects] for case in cases] == [
        [("Two white jars", "jar", 2), ("one red jar", "jar", 1), ("4 olives", "olive", 4)],
        [("A box", "box", 1), ("no grains of rice", "grain of rice", 0)],
        [("one pie", "pie", None)],
    ]
    assert cases[0].tag == "additive"


def test_dpg_bench_loads_the_same_from_either_format(load):
    text = 'A red van stands by a tall tree. The van is rusty, and a sign says "stop".'
    rows = [("item_id", "text", "proposition_id"), ("7", text, 1), ("7", text, 2)]
    [case] = load("dpg.jsonl", jsonl({"id": "7", "prompt": text}))
    assert load("dpg.csv", table(*rows)) == [case]
    assert [subject.phrase for subject in case.subjects[:2]] == ["A red van", "a tall tree"]


def test_json_lists_become_sets(load):
    cases = load("own.json", json.dumps({"pets": ["a cat", "a dog"], "toys": ["a ball"]}))
    assert [case.tag for case in cases] == ["pets", "pets", "toys"]


def test_repeats_are_dropped(load):
    cases = load("own.txt", "A café\na  CAFE\u0301 \na cafe\nA café")
    assert [case.text for case in cases] == ["A café", "a cafe"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "\ufeff \r\n", "has no prompts. Write"),
        ("a.yaml", "a cat", r"gives no format. Use one of \.txt"),
        ("a.jsonl", '{"prompt": "a cat"}\n\na dog', "line 3: bad JSON"),
        ("a.jsonl", '{"id": 3}', "line 1, prompt: Field required"),
        ("a.jsonl", '{"prompt": "a cat", "include": [{"class": "cat", "count": 1.5}]}', "line 1, include 0 count"),
        ("a.jsonl", '{"prompt": "a cart", "include": [{"class": "car"}]}', 'line 1: "car" is listed, but is not in'),
        ("a.jsonl", '{"prompt": "a cat", "groups": "dog"}', "line 1: .*dog"),
        ("a.json", '{\n"pets": ["a cat",]}', "line 2: bad JSON"),
        ("a.json", '{"pets": "a cat"}', '"pets": this is no list'),
        ("a.csv", "a cat\na dog", 'no column is named "prompt"'),
        ("a.csv", "id,prompt\n\n1,a cat, a dog", "line 3: more cells than columns"),
        ("a.csv", 'prompt\n"a cat\na dog', "line 3: bad CSV"),
        ("a.csv", "prompt,entities\na cat,cat", 'line 2: the entity "cat" is not in GeckoNum\'s form'),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_bad_files_name_the_line_and_the_cause(load, name, content, message):
    with pytest.raises(BenchmarkError, match=f"{name}.*{message}"):
        load(name, content)


def test_an_unknown_source_lists_the_built_in_sets(tmp_path):
    for source in ("animal-animl", "", str(tmp_path)):
        with pytest.raises(BenchmarkError, match=r"no file, and none of the sets animal-animal"):
            load_cases(source)


@pytest.mark.parametrize(
    "content",
    [
        "Prompt;Prompt Type\r\na café, a cat;pets\r\n".encode("cp1252"),
        "prompt\tprompt_type\na café, a cat\tpets".encode("utf-16"),
        'My prompts\n\n"prompt", "Prompt-Type",\n"a café, a cat", Pets,\n,,\n',
    ],
    ids=["semicolons", "tabs", "title and spaces"],
)
def test_tables_as_spreadsheets_save_them(load, content):
    assert [(case.text, case.tag) for case in load("saved.csv", content)] == [("a café, a cat", "pets")]


def test_files_of_one_name_are_sets_of_their_own(tmp_path):
    files = [tmp_path / folder / "prompts.txt" for folder in ("cat", "dog")]
    for file in files:
        file.parent.mkdir()
        file.write_text(f"a {file.parent.name} and a bird\na {file.parent.name} and a horse")
    chosen, _ = choose_prompts(list(map(str, files)), 1)
    assert [[case.text for case in cases] for cases in chosen.values()] == [["a cat and a bird"], ["a dog and a bird"]]


def test_other_languages_are_named_with_the_cause_and_run_with_groups(tmp_path):
    french = "un chat rouge et un chien bleu"
    (file := tmp_path / "mine.csv").write_text(
        table(
            ("prompt", "groups"),
            (french, ""),
            ("一只红猫和一只蓝狗", ""),
            (f"voici {french}", "chat rouge\nchien bleu"),
        ),
        "utf-8",
    )
    chosen, notes = choose_prompts([str(file)], 5)
    assert [case.groups for case in chosen["mine"]] == ["chat rouge\nchien bleu"]
    assert all(any(text in note and "English" in note for note in notes) for text in (french, "一只红猫"))


def test_tags_choose_among_a_files_sets(tmp_path):
    (file := tmp_path / "own.json").write_text(json.dumps({"Pets": ["two cats"], "toys": ["three balls"]}))
    assert list(choose_prompts([str(file)], 5, ["PETS"])[0]) == ["own-pets"]
    with pytest.raises(BenchmarkError, match="The tags are: pets, toys"):
        choose_prompts([str(file)], 5, ["pet"])


scenes = st.lists(
    st.tuples(st.sampled_from(list(PLURALS)), st.sampled_from(["", *COLOURS]), st.integers(1, 10)),
    min_size=1,
    max_size=4,
    unique_by=lambda thing: thing[0],
)


@given(scenes, st.sampled_from([str.lower, str.upper, str.title]), st.randoms())
def test_listed_subjects_are_found_whatever_their_order(load, scene, recase, rng):
    expected, entities = [], []
    for noun, colour, count in scene:
        words = rng.choice([NUMBERS[count], str(count)]), colour, PLURALS[noun] if count > 1 else noun
        expected.append(Subject(recase(" ".join(filter(None, words))), noun, (colour,) if colour else (), count))
        entities.append(f"{colour} {noun}:{count}")
    rng.shuffle(entities)
    text = ", ".join(subject.phrase for subject in expected) + "."
    [case] = load("scene.csv", table(("prompt", "entities"), (text, ",".join(entities))))
    assert case.subjects == tuple(expected)


WORDS = "a the two 3 no red wooden cat cats cup of is and with without , . 's ( ) :1.2) é 猫 🙂"
prompts = st.lists(st.sampled_from(WORDS.split()), min_size=1, max_size=30).map(" ".join)


@given(
    st.lists(prompts, min_size=1, max_size=5, unique=True),
    st.sampled_from(["\n", "\r\n", "\r", "\r\n \t\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_every_format_keeps_the_text_and_orders_the_phrases(load, texts, newline, encoding):
    files = {
        "any.txt": texts,
        "any.jsonl": [json.dumps({"prompt": text}, ensure_ascii=False) for text in texts],
        "any.csv": ["Prompt", *(f'"{text}"' for text in texts)],
    }
    for name, lines in files.items():
        cases = load(name, newline.join(lines).encode(encoding))
        assert [case.text for case in cases] == texts
        for case in cases:
            assert_phrases_follow_each_other(case)


keys = st.sampled_from(["prompt", "tag", "include", "exclude", "class", "count", "color"])
values = st.recursive(
    st.none() | st.integers(-1, 3) | st.sampled_from(["", " ", "cat", "red", "(", "a red cat"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner),
)
damaged = st.one_of(
    st.tuples(st.sampled_from(["x.txt", "x.jsonl", "x.json", "x.csv"]), st.binary() | st.text()),
    st.tuples(st.just("x.jsonl"), st.dictionaries(keys, values).map(lambda extra: jsonl({"prompt": "a cat"} | extra))),
    st.tuples(st.just("x.csv"), st.text('cat:1,"\n (').map("prompt,entities\na cat,".__add__)),
)


@given(damaged)
def test_a_damaged_file_loads_or_says_why(load, file):
    try:
        cases = load(*file)
    except BenchmarkError as error:
        assert file[0] in str(error)
    else:
        for case in cases:
            assert_phrases_follow_each_other(case)
