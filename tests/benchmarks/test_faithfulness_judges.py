"""The judges, with real weights where they can be had."""

import os
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from benchmarks.faithfulness.judges import JUDGES, coco
from benchmarks.faithfulness.judges.answers import BLIP_VQA, Question, ask, colour_question
from benchmarks.faithfulness.judges.detector import DETR, DetectorJudge
from benchmarks.faithfulness.judges.places import are_in_place
from benchmarks.faithfulness.judges.pretrained import BATCH, load
from benchmarks.faithfulness.judges.questions import QuestionJudge, questions_about
from benchmarks.faithfulness.judges.similarity import LONGEST_CAPTION, CaptionJudge, ClipJudge
from benchmarks.faithfulness.records import BenchmarkError, Case
from benchmarks.faithfulness.subjects import derive_subjects

LONG_PROMPT = "A brown cat sits by a blue vase. " + "Nearby, the soft light of the morning falls on the wall. " * 50


def case(text):
    return Case(text, derive_subjects(text))


def photo(name):
    return Image.open(files("skimage.data") / name).convert("RGB")


def side_by_side(*pictures):
    return Image.fromarray(np.hstack([picture.resize((450, 300)) for picture in pictures]))


def noise(seed):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8))


def scores(judge, picture, *texts):
    return [JUDGES[judge]().score([picture], case(text))[0] for text in texts]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("an owl", {"is there an owl in the picture?": "yes"}),
        ("grey glasses", {"are there glasses in the picture?": "yes", "what color are the glasses?": "gray"}),
        (
            "a cat with a red cap and a dog",
            {"is there a cat in the picture?": "yes", "what color is the cat's cap?": "red"},
        ),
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


@pytest.mark.slow
def test_questions_put_the_true_caption_first():
    captions = "a red cup and a silver spoon", "a silver cup and a red spoon", "a red cup and a silver fork"
    true, swapped, missing = scores("questions", photo("coffee.png"), *captions)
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


@pytest.mark.slow
def test_detector_sees_missing_objects_swapped_colours_sides_and_counts(monkeypatch):
    cat, judge = photo("chelsea.png"), DetectorJudge()
    pictures = [side_by_side(cat, photo("motorcycle_left.png")), side_by_side(cat, cat)]
    found = list(judge._detect(pictures))
    monkeypatch.setattr(judge, "_detect", lambda some: found[: len(some)])  # detecting is the slow part

    def measured(text, measure, count=2):
        return [score[measure] for score in judge.score(pictures[:count], case(text))]

    assert measured("a cat and a motorcycle", "all detected") == [1, 0]
    assert measured("a cat and a kitten", "all detected") == [0, 1]
    assert measured("a photo of two cats", "counts right") == [0, 1]
    assert measured("a photo of three cats", "counts right") == [0, 0]
    assert measured("a photo of a motorcycle right of a cat", "positions right") == [1, 0]
    assert measured("a photo of a motorcycle left of a cat", "positions right") == [0, 0]
    assert measured("a photo of a motorcycle above a cat", "positions right") == [0, 0]
    assert measured("a brown cat and a green motorcycle", "colour share", 1) == [0.5]
    assert measured("a cat and a red motorcycle", "colours right", 1) == [1]


@pytest.mark.parametrize(
    ("right", "down", "holds"),
    [
        (100, 0, {"right"}),
        (-100, 0, {"left"}),
        (41, 0, {"right"}),
        (39, 0, set()),
        (0, -90, {"top"}),
        (0, 79, set()),
        (200, 200, {"right", "bottom"}),
        (100, 200, {"bottom"}),
    ],
)
def test_a_relation_needs_half_the_distance_after_a_tenth_of_both_sizes(right, down, holds):
    """The boxes are 100 wide and 200 high, so the margins are 20 and 40."""
    box, other = (right, down, right + 100, down + 200), (0, 0, 100, 200)
    pairs = ("left", "right"), ("right", "left"), ("top", "bottom"), ("bottom", "top")
    assert {a for a, b in pairs if are_in_place([([a], box), ([b], other)], (512, 512))} == holds


def test_a_lone_place_is_a_part_of_the_picture():
    places = "left", "right", "top", "bottom", "centre"
    assert [place for place in places if are_in_place([([place], (300, 10, 400, 50))], (900, 100))] == ["left", "top"]
    assert are_in_place([(["centre"], (300, 30, 400, 50))], (900, 100))


def test_detector_leaves_out_what_it_has_no_class_for():
    assert scores("detector", photo("chelsea.png"), "a mouse and two red balloons") == [{}]


@pytest.mark.parametrize("judge", [QuestionJudge, DetectorJudge, ClipJudge, CaptionJudge])
def test_missing_weights_are_named(judge, tmp_path):
    with pytest.raises(BenchmarkError, match=r"no weights here could not be loaded.*other judges"):
        judge(str(tmp_path / "no weights here")).score([noise(0)], case("a cat"))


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
    return [noise(seed) for seed in range(BATCH + 1)]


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
