import comfy.controlnet
import pytest
import torch
from comfyui_conform.conform_core.groups import GroupsError
from comfyui_conform.conform_core.scene import Phrase, Scene, Subject
from comfyui_conform.nodes.host.text.conditioning import FINGERPRINT_KEY, SCENE_KEY
from comfyui_conform.nodes.token_groups import ConformTokenGroups
from text_encoders import FAMILIES, small_clip

import nodes

TEXT = "a red cat and a blue dog"
RECORD = Scene((Subject(Phrase("red cat", (2, 3), (3,))), Subject(Phrase("blue dog", (6, 7), (7,)))))
AWKWARD = [
    "",
    "(a (red:1.3) cat:1.2), pokemon \\(creature\\), ((blue dog)), (unclosed",
    "score_9, BREAK <lora:x:0.8> embedding:missing {red|blue} café 🐶\r\ngreen_pinafore // note",
    "very " * 73 + "red cat, " + "very " * 90 + "blue dog",
]


@pytest.fixture
def clip():
    return small_clip("sd1")


def stock(clip, text):
    return nodes.CLIPTextEncode().encode(clip, text)[0]


def grouped(clip, text=TEXT, groups="", conditioning=None):
    return ConformTokenGroups.execute(clip, text, groups, conditioning).args[0]


def records(conditioning):
    return [options.get(SCENE_KEY) for _, options in conditioning]


def positions(conditioning):
    return [subject.words for subject in records(conditioning)[0].subjects]


def test_the_schema_has_the_public_names_in_order():
    schema = ConformTokenGroups.GET_SCHEMA()
    assert (schema.node_id, schema.category) == ("ConformTokenGroups", "conform")
    assert [(i.id, i.optional) for i in schema.inputs] == [
        ("clip", False),
        ("text", False),
        ("groups", False),
        ("conditioning", True),
    ]
    assert ConformTokenGroups.RETURN_TYPES == ["CONDITIONING", "STRING"]


def test_outputs_are_the_record_the_groups_text_and_the_ui(clip):
    output = ConformTokenGroups.execute(clip, TEXT, "")
    assert records(output.args[0]) == [RECORD]
    assert output.args[1] == "red cat\nblue dog"
    assert output.ui == {"text_used": [TEXT], "groups": ["red cat\nblue dog"], "note": [""]}
    assert records(grouped(clip, TEXT, output.args[1])) == [RECORD]


@pytest.mark.parametrize("family", FAMILIES)
def test_the_conditioning_equals_clip_text_encodes(family):
    for text in AWKWARD:
        [(tensor, options)] = grouped(small_clip(family), text)
        [(stock_tensor, stock_options)] = stock(small_clip(family), text)
        assert bool(options.pop(SCENE_KEY).words) == bool(text)
        options.pop(FINGERPRINT_KEY, None)
        torch.testing.assert_close((tensor, options), (stock_tensor, stock_options), rtol=0, atol=0)


def test_an_unreadable_prompt_carries_a_note_and_takes_explicit_groups(clip):
    text = "un gato rojo y un perro azul"
    [record] = records(grouped(clip, text))
    assert record.subjects == ()
    assert "English only" in record.note
    assert [group.label for group in records(grouped(clip, text, "gato rojo\nperro azul"))[0].subjects] == [
        "gato rojo",
        "perro azul",
    ]


def test_a_missing_word_is_named_with_the_nearest(clip):
    with pytest.raises(GroupsError, match=r'"bleu" is not in the prompt\. The nearest word is "blue"'):
        grouped(clip, TEXT, "red cat\nbleu dog")


def test_a_checkpoint_without_a_text_encoder_is_named():
    with pytest.raises(ValueError, match="no text encoder"):
        grouped(None)


@pytest.mark.parametrize(
    ("text", "groups", "expected"),
    [
        pytest.param("a cat and a cat", "cat cat", [(2, 5)], id="the same word twice"),
        pytest.param("very " * 74 + "red cat", "red cat", [(75, 78)], id="a group across two chunks"),
        pytest.param("a (cat:1.2), ((dog))", "cat\ndog", [(2,), (4,)], id="weighted words"),
        pytest.param("very " * 300 + "(cat:1.2)", "cat", [(4 * 77 + 1,)], id="a weighted word among 385 tokens"),
        pytest.param("pokemon \\(creature\\), cat", "creature\ncat", [(3,), (5,)], id="bracket and comma as one"),
    ],
)
def test_prompts_that_broke_other_packs(clip, text, groups, expected):
    assert positions(grouped(clip, text, groups)) == expected


def test_a_given_conditioning_gets_the_groups_and_is_not_changed(clip):
    given = stock(clip, TEXT) + stock(clip, TEXT)
    result = grouped(clip, conditioning=given)
    assert records(result) == [RECORD, RECORD]
    assert result[0][0] is given[0][0]
    assert records(given) == [None, None]


@pytest.mark.parametrize("family", ["sd1", "flux", "z_image", "anima"])
@pytest.mark.parametrize("other", ["a blue cat and a red dog", "a red fox and a blue owl", "", "very " * 301])
def test_a_given_conditioning_of_another_text_is_refused(family, other):
    with pytest.raises(GroupsError, match="not made from this text"):
        grouped(small_clip(family), conditioning=stock(small_clip(family), other))


def test_an_encoder_with_two_texts_is_guided_by_the_one_that_the_model_attends_to():
    from comfy_extras.nodes_flux import CLIPTextEncodeFlux

    clip, tags = small_clip("flux"), "the green fox, an owl"
    [given] = CLIPTextEncodeFlux.execute(clip, tags, TEXT, 3.5).args
    assert records(grouped(clip, conditioning=given)) == records(grouped(clip))
    with pytest.raises(GroupsError, match="two texts"):
        grouped(clip, tags, conditioning=given)


@pytest.mark.parametrize(
    ("typed", "encoded", "expected"),
    [
        ("STYLE(A1111) a red cat and a blue dog", [TEXT], [[(2, 3), (6, 7)]]),
        ("a red cat <lora:blue:0.8> and a (blue:0.2) dog", [TEXT], [[(2, 3), (6, 7)]]),
        (
            "a [very big::0.3] red cat and a blue dog",
            ["a very big red cat and a blue dog", TEXT],
            [[(4, 5), (8, 9)], [(2, 3), (6, 7)]],
        ),
        (
            "a red cat MASK(0 0.5, 0 1) AND the blue dog",
            ["a red cat", "the blue dog", "grass"],
            [[(2, 3)], [(2, 3)], None],
        ),
    ],
)
def test_a_text_that_another_encoder_rewrote_is_followed_into_each_entry(clip, typed, encoded, expected):
    result = grouped(clip, typed, "red cat\nblue dog", [stock(clip, text)[0] for text in encoded])
    assert [scene and [subject.words for subject in scene.subjects] for scene in records(result)] == expected


def test_words_are_found_after_a_break_and_in_a_prompt_that_was_joined_on(clip):
    [joined] = nodes.ConditioningConcat().concat(stock(clip, "a red cat"), stock(clip, "a blue dog"))
    assert positions(grouped(clip, "a red cat BREAK a blue dog", conditioning=joined)) == [(2, 3), (79, 80)]
    assert positions(grouped(clip, "a blue dog", conditioning=joined)) == [(79, 80)]


def test_a_clip_that_doubles_each_token_for_negative_weights_keeps_the_stock_positions(clip):
    def doubling(tokens):
        states, *rest = type(encoder).encode_token_weights(encoder, tokens)
        return torch.stack([states, states * torch.tensor(tokens[0])[:, 1:].sign()], 2).flatten(1, 2), *rest

    encoder, patched = clip.cond_stage_model.clip_l, clip.clone()
    patched.patcher.add_object_patch("clip_l.encode_token_weights", doubling)
    result = grouped(patched, TEXT + " (fog:-1)")
    assert (result[0][0].shape[1], positions(result)) == (154, [(2, 3), (6, 7)])
    assert positions(grouped(clip, conditioning=result)) == [(2, 3), (6, 7)]


def test_sdxls_own_encoder_node_can_feed_the_input():
    from comfy_extras.nodes_clip_sdxl import CLIPTextEncodeSDXL

    clip = small_clip("sdxl")
    [given] = CLIPTextEncodeSDXL.execute(clip, 1024, 1024, 0, 0, 1024, 1024, TEXT, TEXT).args
    result = grouped(clip, conditioning=given)
    assert (records(result), result[0][1]["target_width"]) == ([RECORD], 1024)


def test_combine_keeps_each_prompts_own_groups_at_unequal_lengths(clip):
    long = grouped(clip, "very " * 80 + "fox and owl", "fox\nowl")
    [combined] = nodes.ConditioningCombine().combine(grouped(clip), long)
    assert [tensor.shape[1] for tensor, _ in combined] == [77, 154]
    assert (positions(combined), positions(combined[1:])) == ([(2, 3), (6, 7)], [(83,), (85,)])


def test_area_mask_timestep_range_and_controlnet_keep_the_groups(clip):
    [positive] = nodes.ConditioningSetArea().append(grouped(clip), 64, 64, 0, 0, 1.0)
    [positive] = nodes.ConditioningSetMask().append(positive, torch.ones(8, 8), "default", 1.0)
    [positive] = nodes.ConditioningSetTimestepRange().set_range(positive, 0.0, 0.5)
    positive, _ = nodes.ControlNetApplyAdvanced().apply_controlnet(
        positive, stock(clip, ""), comfy.controlnet.T2IAdapter(None, 3, 8, "area"), torch.ones(1, 8, 8, 3), 1.0, 0, 1
    )
    assert {"area", "mask", "end_percent", "control"} <= positive[0][1].keys()
    assert records(positive) == [RECORD]


def test_concat_keeps_the_first_prompts_groups_in_place_and_drops_the_seconds(clip):
    first, second = grouped(clip), grouped(clip, "a fox and an owl")
    [joined] = nodes.ConditioningConcat().concat(first, second)
    assert records(joined) == [RECORD]
    assert torch.equal(joined[0][0][:, :77], first[0][0])


@pytest.mark.parametrize("family", ["sd1", "sd3", "pixart_and_chroma"])
@pytest.mark.parametrize("line", ["\nCONCAT\n", "\r\n CONCAT \r\n"])
def test_a_concat_line_brings_back_the_groups_of_both_prompts(family, line):
    clip = small_clip(family)
    first, second = grouped(clip, "a red cat"), grouped(clip, "a small blue dog")
    [joined] = nodes.ConditioningConcat().concat(first, second)
    cat, dog = positions(grouped(clip, "a red cat" + line + "a small blue dog", conditioning=joined))
    assert [cat] == positions(first)
    assert torch.equal(joined[0][0][:, dog], second[0][0][:, positions(second)[0]])


def test_average_keeps_the_groups_of_to_and_can_be_given_those_of_from(clip):
    other = "the green fox, an owl"
    [mixed] = nodes.ConditioningAverage().addWeighted(grouped(clip), grouped(clip, other), 0.1)
    assert records(mixed) == [RECORD]
    assert positions(grouped(clip, other, conditioning=mixed)) == [(2, 3), (6,)]
