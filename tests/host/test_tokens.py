"""Word positions, checked against the conditioning itself and against the tokenizers' own decoding."""

import copy
import re
import unicodedata
from importlib.util import find_spec

import pytest
import torch
from comfy_extras.nodes_qwen import TextEncodeQwenImageEdit, TextEncodeQwenImageEditPlus
from comfyui_conform.conform_core.groups import GroupsError, Word, prompt_words
from comfyui_conform.nodes.host.demo_model import load_clip
from comfyui_conform.nodes.host.text.hollow_encoder import measure_positions
from comfyui_conform.nodes.host.text.pictures import shift_behind_pictures
from comfyui_conform.nodes.host.text.token_trace import trace_words
from comfyui_conform.nodes.host.text.tokens import locate_words
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file
from text_encoders import FAMILIES, G_WIDTH, OTHERS, WIDTH, small_clip

from harness.random_models import seeded

# Each has one "cat" that counts, marked with a star.
PROMPTS = [
    "a *cat and a dog",
    "a cat, a cat and a red *cat",
    "(a (red:1.3) *cat:1.2), ((dog)), pokemon \\(creature\\), (unclosed",
    "score_9, BREAK <lora:cat:0.8> {red|blue} *cat [a:b:0.5]",
    "café 🐶 naïve\r\n\r\n\ta  *cat,\r\ndog",
    "a user, an assistant: describe the image " + "red dog, " * 30 + "a *cat",
]


def starred(prompt, name="cat"):
    start = prompt.index("*")
    return prompt.replace("*", ""), Word(name, start, start + len(name))


def keys(clip, text):
    [(tensor, options)] = clip.encode_from_tokens_scheduled(clip.tokenize(text))
    rows = options["t5xxl_ids"][:, None] if "t5xxl_ids" in options else tensor[0]
    return rows, len(rows)


def assert_found_where_the_conditioning_changes(clip, prompt):
    text, word = starred(prompt)
    (with_cat, length), (with_dog, _) = keys(clip, text), keys(clip, prompt.replace("*cat", "dog"))
    changed = tuple((with_cat != with_dog).any(dim=1).nonzero().flatten().tolist())
    located = locate_words(clip, text, [word])
    assert (located.words, located.length) == ((changed,), length)


@pytest.mark.parametrize("family", FAMILIES)
def test_positions_are_where_the_conditioning_changes_with_the_word(family):
    for prompt in PROMPTS:
        assert_found_where_the_conditioning_changes(small_clip(family), prompt)


def test_sd3_has_each_word_in_clip_and_again_in_t5():
    text, word = starred("a cat and a *dog", "dog")
    assert locate_words(small_clip("sd3"), text, [word]).words == ((5, 77 + 6),)


def test_a_word_that_straddles_two_chunks_has_tokens_in_both():
    text, word = starred("dog " * 74 + "*pinafore", "pinafore")
    located = locate_words(small_clip("sd1"), text, [word])
    assert located.words[0][:2] == (75, 78)
    assert located.length == 154


def test_t5_runs_past_77_tokens_without_chunks():
    text, word = starred("dog " * 300 + "*white cat", "white")
    assert locate_words(small_clip("flux"), text, [word]).words == ((300,),)


def test_a_tokenizer_option_changes_the_length():
    clip = small_clip("flux").clone()
    clip.set_tokenizer_option("t5xxl_min_length", 20)
    assert_found_where_the_conditioning_changes(clip, "a *cat")
    assert locate_words(clip, "a cat", []).length == 20


def test_the_demo_encoder_lower_cases_first():
    clip = load_clip({})
    text, word = starred("İİ A RED *Square", "Square")
    [(position,)] = locate_words(clip, text, [word]).words
    assert clip.tokenizer.decode([clip.tokenize(text)["t5base"][0][position][0]]) == "square"


NAMES = ["red", "cat", "Pinafore", "1girl", "café", "crème", "GREEN", "xylophonist", "a", "3"]
WRAPPERS = ["{}", "{}", "({})", "(({}))", "({}:1.25)", "\\({}\\)", "[{}]", '"{}"', "({}"]
SEPARATORS = [" ", " ", ", ", ",", "_", "-", "\r\n", "  ", ". ", " BREAK ", " <lora:red:1> ", " 🐶 ", "\u00a0"]
pieces = st.tuples(st.sampled_from(WRAPPERS), st.sampled_from(NAMES), st.sampled_from(SEPARATORS))
prompts = st.builds(
    lambda padding, parts, form: unicodedata.normalize(
        form, "dog " * padding + "".join(wrapper.format(name) + gap for wrapper, name, gap in parts)
    ),
    st.sampled_from([0, 70, 145]),
    st.lists(pieces, min_size=1, max_size=25),
    st.sampled_from(["NFC", "NFD"]),
)


@pytest.mark.parametrize(
    ("family", "key", "stream"),
    [("sd1", "l", "clip_l"), ("flux", "t5xxl", "t5xxl"), ("z_image", "qwen3_4b", "qwen3_4b")],
)
@given(text=prompts)
def test_the_tokens_at_a_words_positions_decode_to_the_word(family, key, stream, text):
    clip = small_clip(family)
    vocabulary = getattr(clip.tokenizer, stream).tokenizer
    ids = [token for chunk in clip.tokenize(text)[key] for token, _ in chunk]
    words = [word for word in prompt_words(text) if word.text.isascii() or word.text[0].isalpha()][-30:]
    located = locate_words(clip, text, words).words
    for word, positions in zip(words, located, strict=True):
        decoded = vocabulary.decode([ids[position] for position in positions])
        # A token can take in the punctuation beside a word, as Qwen's "_red" does.
        assert re.sub(r"[\W_]", "", decoded).lower() == unicodedata.normalize("NFC", word.text).lower()
    # Repeats of a word decode alike, so their order has to show that each got its own tokens.
    ends = [positions[-1] for positions in located]
    assert ends == sorted(set(ends))


@pytest.mark.parametrize("name", ["背包", "绿色", "🐶"])
def test_clip_finds_words_that_no_space_sets_apart(name):
    clip, text = small_clip("sd1"), "红色的背包和绿色的箱子🐶,"
    start = text.index(name)
    [positions] = locate_words(clip, text, [Word(name, start, start + len(name))]).words
    ids = [token for token, _ in clip.tokenize(text)["l"][0]]
    assert clip.tokenizer.decode([ids[position] for position in positions]).replace(" ", "") == name


def test_a_word_that_t5_cannot_spell_is_refused():
    with pytest.raises(GroupsError, match='no token for "背包"'):
        locate_words(small_clip("flux"), "a 背包", [Word("背包", 2, 4)])


def test_a_word_that_the_host_reads_as_a_weight_is_refused():
    with pytest.raises(GroupsError, match=r"\(1e0\) as prompt syntax"):
        locate_words(small_clip("sd1"), "(cat:1e0)", [Word("1e0", 5, 8)])


@pytest.mark.parametrize("family", [name for name in OTHERS if find_spec(f"comfy.text_encoders.{name}")])
def test_an_encoder_with_no_record_is_measured(family):
    for prompt in PROMPTS[1:5:3]:
        assert_found_where_the_conditioning_changes(small_clip(family), prompt)


@pytest.mark.parametrize("family", ["sdxl", "sd3_no_t5", "flux", "z_image"])
def test_measuring_finds_what_counting_does(family):
    clip, text = small_clip(family), "a (red:1.2) xylophonist, a red_cat and 3 blue dogs"
    words = prompt_words(text)
    counted = locate_words(clip, text, words)
    assert measure_positions(clip, trace_words(clip, text, words), len(words)) == (counted.words, counted.length)


def rearranged(change):
    """Qwen-Image's encoder with attention at work, and its rows changed in a way that the pack has never seen."""
    clip = copy.copy(small_clip("qwen_image"))
    stock = clip.cond_stage_model

    class NextMonthsModel(type(stock)):
        def encode_token_weights(self, tokens):
            rows, pooled, _ = super().encode_token_weights(tokens)
            return change(rows), pooled

    clip.cond_stage_model = copy.copy(stock)
    clip.cond_stage_model.__class__ = NextMonthsModel
    return clip


@pytest.fixture
def attentive():
    """Lets the small Qwen's tokens learn of those before them, as a real one's do."""
    weight = small_clip("qwen_image").cond_stage_model.qwen25_7b.transformer.model.layers[-1].self_attn.o_proj.weight
    weight.data.normal_(std=0.01, generator=torch.Generator().manual_seed(0))
    yield small_clip("qwen_image")
    weight.data.zero_()


CAT_AND_DOG = "a cat and a dog", [Word("cat", 2, 5), Word("dog", 12, 15)]


def test_words_are_followed_through_attention_and_any_reordering(attentive):
    clip = rearranged(lambda rows: torch.cat([rows.flip(1), rows[:, :2]], dim=1))
    before = attentive.encode_from_tokens(attentive.tokenize("a cat"))
    assert locate_words(clip, *CAT_AND_DOG).words == ((8, 11), (5,))
    assert torch.equal(attentive.encode_from_tokens(attentive.tokenize("a cat")), before)


def test_an_encoder_that_blends_its_tokens_is_refused_by_name():
    with pytest.raises(GroupsError, match="NextMonthsModel puts each word"):
        locate_words(rearranged(lambda rows: rows.cumsum(1)), *CAT_AND_DOG)


@pytest.mark.parametrize("node", [TextEncodeQwenImageEdit, TextEncodeQwenImageEditPlus])
def test_an_edit_nodes_prompt_is_found_behind_its_picture(node, attentive, monkeypatch):
    # The vision tower is too large to run, so the picture's seven tokens are given.
    tower = attentive.cond_stage_model.qwen25_7b.transformer
    monkeypatch.setattr(
        tower, "preprocess_embed", lambda *_, **__: (seeded("picture", (7, WIDTH)), torch.tensor([[1, 2, 14]]))
    )
    text = "give the red cat a hat, and the blue dog a scarf"
    positions = [at for found in locate_words(attentive, text, prompt_words(text)[2:]).words for at in found]
    own = attentive.encode_from_tokens(attentive.tokenize(text))

    def shift(typed):
        [(given, _)] = node.execute(attentive, typed, None, torch.zeros(1, 8, 8, 3))[0]
        return shift_behind_pictures(attentive, own, given, positions)

    assert shift(text) == {TextEncodeQwenImageEdit: 7 + 2, TextEncodeQwenImageEditPlus: 5 + 7 + 2}[node]
    assert shift(f"{text} please") is None
    assert shift("turn this photo of a street into a winter night with snow") is None


def test_tracing_leaves_the_hosts_tokenizer_as_it_was():
    clip = small_clip("sdxl")
    before = clip.tokenizer, clip.tokenizer.clip_g, clip.tokenizer.clip_g.tokenizer
    locate_words(clip, "a cat", [Word("cat", 2, 5)])
    assert before == (clip.tokenizer, clip.tokenizer.clip_g, clip.tokenizer.clip_g.tokenizer)


@pytest.fixture(scope="module")
def embeddings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("embeddings")
    save_file({"emb_params": torch.ones(3, WIDTH)}, folder / "cat.safetensors")
    save_file({"emb_params": torch.ones(4, WIDTH + 1)}, folder / "misfit.safetensors")
    save_file({"clip_l": torch.ones(2, WIDTH), "clip_g": torch.ones(2, G_WIDTH)}, folder / "both.safetensors")
    return str(folder)


@pytest.mark.parametrize(
    ("family", "prompt"),
    [
        ("sd1", "embedding:cat a *cat"),
        ("sd1", "(embedding:cat:1.2),  embedding:cat,\r\na   *cat"),
        ("sd1", "embedding:missing a *cat"),
        ("sd1", "embedding:misfit a *cat embedding:cat"),
        ("sd1", "embedding:misfit " + "dog " * 80 + "embedding:misfit a *cat"),
        ("sdxl", "embedding:both a *cat"),
        ("sdxl", "a *cat embedding:cat"),
        ("flux", "embedding:misfit a *cat"),
    ],
)
def test_embeddings_move_the_words_after_them_only_if_the_encoder_keeps_them(embeddings, family, prompt):
    assert_found_where_the_conditioning_changes(small_clip(family, embeddings), prompt)


def test_an_embedding_that_pulls_sdxls_encoders_apart_is_refused(embeddings):
    text, word = starred("embedding:cat a *dog", "dog")
    with pytest.raises(GroupsError, match="move it to the end"):
        locate_words(small_clip("sdxl", embeddings), text, [word])
