"""The judges, with real weights where they can be had.

`python -m tests.test_comparison_judges` prints the scores behind docs/judges.md, the failures too.
"""

import json
import os
import random
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from benchmarks.comparison.judges import JUDGES, REQUIREMENTS, coco
from benchmarks.comparison.judges.answers import BLIP_VQA, Question, ask, colour_question
from benchmarks.comparison.judges.detector import DETR, DetectorJudge
from benchmarks.comparison.judges.pretrained import BATCH, load
from benchmarks.comparison.judges.questions import QuestionJudge, questions_about
from benchmarks.comparison.judges.similarity import LONGEST_CAPTION, CaptionJudge, ClipJudge
from benchmarks.comparison.records import Case, ComparisonError
from benchmarks.comparison.subjects import derive_subjects
from demo.scenes import Placed, Thing, caption, random_scene, render
from harness.host import ROOT

# True, with swapped colours, and with a missing object. Model-labelled, before any score was seen.
CAPTIONS = {
    "astronaut.png": (
        "a woman in an orange suit and a black helmet",
        "a woman in a black suit and an orange helmet",
        "a woman in an orange suit and a black umbrella",
    ),
    "camera.png": (
        "a man in a black coat and a silver tripod",
        "a man in a silver coat and a black tripod",
        "a man in a black coat and a silver bicycle",
    ),
    "chelsea.png": ("a brown cat with green eyes", "a green cat with brown eyes", "a brown cat with a green bowl"),
    "coffee.png": ("a red cup and a silver spoon", "a silver cup and a red spoon", "a red cup and a silver fork"),
    "motorcycle_left.png": (
        "a red motorcycle and a brown bench",
        "a brown motorcycle and a red bench",
        "a red motorcycle and a brown dog",
    ),
    "rocket.jpg": ("a white rocket and a blue sky", "a blue rocket and a white sky", "a white rocket and a blue car"),
}
# Orders of the channels that repaint the red motorcycle.
PAINTS = {"red": (0, 1, 2), "green": (1, 0, 2), "blue": (2, 1, 0)}
LONG_PROMPT = "A brown cat sits by a blue vase. " + "Nearby, the soft light of the morning falls on the wall. " * 50


def case(text):
    return Case(text, derive_subjects(text), "test")


def photo(name):
    return Image.open(files("skimage.data") / name).convert("RGB")


def side_by_side(*pictures):
    return Image.fromarray(np.hstack([picture.resize((450, 300)) for picture in pictures]))


def cat_and_motorcycle(paint):
    motorcycle = np.asarray(photo("motorcycle_left.png"))[..., PAINTS[paint]]
    return side_by_side(photo("chelsea.png"), Image.fromarray(motorcycle))


def toy(scene, scale=1):
    return Image.fromarray((render(scene) * 255).astype(np.uint8).repeat(scale, 0).repeat(scale, 1))


def scores(judge, picture, *texts):
    return [JUDGES[judge]().score([picture], case(text))[0] for text in texts]


def test_measures_have_unique_names_and_only_similarities_are_weak():
    measures = [(name, measure) for name, make in JUDGES.items() for measure in make().measures]
    assert len({measure.name for _, measure in measures}) == len(measures)
    assert all(measure.weak == (name in ("clip", "caption")) for name, measure in measures)


def test_making_the_judges_imports_no_model_code():
    code = "import sys, benchmarks.comparison.prompts; from benchmarks.comparison.judges import JUDGES\n"
    code += "[make() for make in JUDGES.values()]; print({'torch', 'transformers', 'comfy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).strip() == "set()"


def test_the_extra_lists_the_requirements():
    assert f"\njudges = {json.dumps(REQUIREMENTS)}\n" in (ROOT / "pyproject.toml").read_text(encoding="utf-8")


@given(st.integers(0, 2**31), st.sampled_from([1, 3, 32]))
def test_pixel_judge_reads_true_scenes_at_any_multiple(seed, scale):
    scene = random_scene(random.Random(seed))
    text = caption([placed.thing for placed in scene])
    assert scores("pixel", toy(scene, scale), text) == [{"success": 1, "exact": 1, "malformed": 0}]


def test_pixel_judge_tells_wrong_extra_and_empty_pictures_apart():
    picture = toy([Placed(Thing("red", "square"), 0, 0), Placed(Thing("blue", "cross"), 9, 9)])
    swapped, partial, two = scores(
        "pixel", picture, "a blue square and a red cross", "a blue cross", "two blue crosses"
    )
    assert swapped == two == {"success": 0, "exact": 0, "malformed": 0}
    assert partial == {"success": 1, "exact": 0, "malformed": 0}
    assert scores("pixel", toy([]), "a red square") == [{"success": 0, "exact": 0, "malformed": 1}]


@pytest.mark.parametrize("text", ["a red cat", "a pink square", "a square", "masterpiece", "no red squares"])
def test_pixel_judge_refuses_other_prompts(text):
    with pytest.raises(ComparisonError, match="Use the demo prompts"):
        scores("pixel", toy([]), text)


@pytest.mark.parametrize("size", [(24, 24), (32, 16)])
def test_pixel_judge_refuses_other_sizes(size):
    with pytest.raises(ComparisonError, match=f"not {size[0]} x {size[1]}"):
        scores("pixel", Image.new("RGB", size), "a red square")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("an owl", {"is there an owl in the picture?": "yes"}),
        ("grey glasses", {"are there glasses in the picture?": "yes", "what color are the glasses?": "gray"}),
        ("no red flowers", {"is there a red flower in the picture?": "no"}),
        (
            "two fluffy white mice",
            {
                "is there a mouse in the picture?": "yes",
                "is the mouse fluffy?": "yes",
                "what color is the mouse?": "white",
                "how many mice are in the picture?": "2",
            },
        ),
        (
            "a black and white cat",
            {"is there a cat in the picture?": "yes", "is the cat black?": "yes", "is the cat white?": "yes"},
        ),
        (
            "3 red cats and a blue cat",
            {"is there a red cat in the picture?": "yes", "how many red cats are in the picture?": "3"},
        ),
    ],
)
def test_questions_about_the_first_subject(text, expected):
    asked = questions_about(case(text).subjects[0], case(text))
    assert [(question.text, question.expected) for question in asked] == list(expected.items())


@pytest.mark.parametrize("name", CAPTIONS)
def test_questions_put_true_captions_first(name):
    true, swapped, missing = scores("questions", photo(name), *CAPTIONS[name])
    assert true["right answers"] > max(swapped["right answers"], missing["right answers"])
    assert swapped["all right"] == missing["all right"] == 0
    assert true["VQAScore"] > missing["VQAScore"]


def test_batched_answers_match_the_models_own_generate():
    """The shortest question is padded in the batch, and asked alone of the reference."""
    picture, blip = photo("coffee.png"), load("BlipForQuestionAnswering", BLIP_VQA)
    short, long = colour_question("cup", "red"), Question("is there a spoon to the right of the cup on the table?")
    inputs = blip.processor(images=picture, text=short.text, return_tensors="pt").to(blip.model.device)
    logits = blip.model.generate(**inputs, max_new_tokens=1, output_logits=True, return_dict_in_generate=True).logits
    vocabulary = blip.processor.tokenizer.get_vocab()
    weights = {choice: float(logits[0][0, vocabulary[choice]].exp()) for choice in short.choices}

    [answers] = ask(BLIP_VQA, [picture], [long, short])
    assert answers[short].probability == pytest.approx(weights["red"] / sum(weights.values()), rel=1e-3)


def test_questions_take_a_prompt_longer_than_the_model_reads():
    [score] = scores("questions", photo("chelsea.png"), LONG_PROMPT)
    assert 0 < score["right answers"] < 1
    assert 0 < score["VQAScore"] < 1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *[("a computer mouse", "mouse"), ("a tv remote", "remote"), ("a computer keyboard", "keyboard")],
        *[("two teddy bears", "teddy bear"), ("a polar bear", "bear"), ("a hot dog", "hot dog")],
        *[("a potted plant", "potted plant"), ("a dining table", "dining table"), ("a cup of tea", "cup")],
        *[("three women", "person"), ("two wine glasses", "wine glass"), ("an orange sofa", "couch")],
        *[("a mouse", None), ("a field mouse", None), ("a sea horse", None), ("glasses", None), ("a hat", None)],
    ],
)
def test_coco_classes(text, expected):
    assert coco.coco_class(*derive_subjects(text)) == expected


def test_every_class_is_a_label_of_the_detector():
    labels = transformers.AutoConfig.from_pretrained(DETR).label2id
    assert len({*coco.CLASSES}.intersection(labels)) == 80


@pytest.mark.parametrize("name", ["astronaut.png", "camera.png"])
def test_detector_misses_missing_objects(name):
    true, _, missing = CAPTIONS[name]
    assert [score["all detected"] for score in scores("detector", photo(name), true, missing)] == [1, 0]


def test_detector_sees_swapped_colours():
    captions = "a brown cat and a red motorcycle", "a red cat and a brown motorcycle"
    assert scores("detector", cat_and_motorcycle("red"), *captions) == [
        {"all detected": 1, "colours right": 1, "colour share": 1},
        {"all detected": 1, "colours right": 0, "colour share": 0},
    ]


def test_detector_sees_swapped_colours_when_it_misses_a_subject():
    true, swapped, _ = CAPTIONS["motorcycle_left.png"]
    found = scores("detector", photo("motorcycle_left.png"), true, swapped)
    assert [score["colour share"] for score in found] == [0.5, 0]


def test_detector_counts_each_picture_of_a_batch():
    cat = photo("chelsea.png")
    one, two = JUDGES["detector"]().score([cat, side_by_side(cat, cat)], case("two cats and no dogs"))
    assert one == {"all detected": 1, "counts right": 0}
    assert two == {"all detected": 1, "counts right": 1}


def test_detector_needs_a_box_for_each_subject_of_a_class():
    assert scores("detector", photo("camera.png"), "a man and a woman") == [{"all detected": 0}]


def test_detector_leaves_out_what_it_has_no_class_for():
    assert scores("detector", photo("chelsea.png"), "a mouse and two red balloons") == [{}]


@pytest.mark.parametrize("judge", [QuestionJudge, DetectorJudge, ClipJudge, CaptionJudge])
def test_missing_weights_are_named(judge, tmp_path):
    with pytest.raises(ComparisonError, match=r"no weights here could not be loaded.*other judges"):
        judge(str(tmp_path / "no weights here")).score([toy([])], case("a cat"))


TINY = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
TINY_VISION = TINY | {"image_size": 32, "patch_size": 16}


def saved(folder, model, processor):
    model.eval().save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder), model.requires_grad_(False), processor


@pytest.fixture(scope="module")
def tiny_clip(tmp_path_factory):
    torch.manual_seed(0)
    model = transformers.CLIPModel(transformers.CLIPConfig(text_config=TINY, vision_config=TINY_VISION))
    processor = transformers.CLIPProcessor(
        transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32),
        transformers.CLIPTokenizer.from_pretrained(Path(os.environ["COMFYUI_PATH"], "comfy", "sd1_tokenizer")),
    )
    return saved(tmp_path_factory.mktemp("clip"), model, processor)


@pytest.fixture(scope="module")
def tiny_captioner(tmp_path_factory):
    torch.manual_seed(0)
    config = transformers.BlipConfig(text_config=TINY, vision_config=TINY_VISION)
    model = transformers.BlipForConditionalGeneration(config)
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.5)  # or every picture gets the same caption
    processor = transformers.BlipProcessor(
        transformers.BlipImageProcessor(size={"height": 32, "width": 32}),
        transformers.AutoTokenizer.from_pretrained(BLIP_VQA),
    )
    return saved(tmp_path_factory.mktemp("captioner"), model, processor)


@pytest.fixture(scope="module")
def more_than_a_batch():
    return [toy(random_scene(random.Random(seed))) for seed in range(BATCH + 1)]


def clip_output(tiny_clip, text, picture):
    _, model, processor = tiny_clip
    return model(**processor(text=text, images=picture, truncation=True, max_length=77, return_tensors="pt"))


@pytest.mark.parametrize(
    ("text", "read_as"),
    [
        ("a cat and a (red:1.2) car", ["a cat and a red car", "a cat", "a red car"]),
        (LONG_PROMPT, [LONG_PROMPT, *(subject.phrase for subject in derive_subjects(LONG_PROMPT))]),
    ],
    ids=["weighted", "long"],
)
def test_clip_similarities_are_the_models_logits(tiny_clip, more_than_a_batch, text, read_as):
    folder, model, _ = tiny_clip
    for picture, score in zip(more_than_a_batch, ClipJudge(folder).score(more_than_a_batch, case(text)), strict=True):
        logits = [clip_output(tiny_clip, each, picture).logits_per_image for each in read_as]
        full, *parts = (float(logit / model.logit_scale.exp()) for logit in logits)
        assert score == pytest.approx({"CLIP-full": full, "CLIP-min": min(parts)}, abs=1e-3)


def test_caption_similarity_compares_each_pictures_caption(tiny_clip, tiny_captioner, more_than_a_batch):
    folder, model, processor = tiny_captioner
    text, expected = "a cat and a red car", []
    for picture in more_than_a_batch:
        [tokens] = model.generate(**processor(images=picture, return_tensors="pt"), max_new_tokens=LONGEST_CAPTION)
        texts = text, processor.decode(tokens, skip_special_tokens=True)
        expected.append(
            float(torch.cosine_similarity(*(clip_output(tiny_clip, t, picture).text_embeds for t in texts)))
        )
    assert np.ptp(expected) > 0.01

    found = CaptionJudge(folder, tiny_clip[0]).score(more_than_a_batch, case(text))
    assert [score["caption similarity"] for score in found] == pytest.approx(expected, abs=1e-3)


if __name__ == "__main__":
    cat = photo("chelsea.png")
    trials = [(photo(name), texts) for name, texts in CAPTIONS.items()]
    for paint in PAINTS:
        texts = f"a brown cat and a {paint} motorcycle", f"a {paint} cat and a brown motorcycle"
        trials.append((cat_and_motorcycle(paint), texts))
    trials.append((photo("coffee.png"), ("one cup and one spoon", "two cups and one spoon")))
    trials.append((photo("motorcycle_left.png"), ("one motorcycle", "two motorcycles")))
    trials.append((side_by_side(cat, cat), ("two cats", "one cat")))
    for picture, texts in trials:
        for text in texts:
            print(text, *scores("questions", picture, text), *scores("detector", picture, text), flush=True)
