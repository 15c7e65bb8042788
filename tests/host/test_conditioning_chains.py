"""Whatever stock nodes stand between Token Groups and the sampler, "Guided" is true."""

from functools import cache

import torch
from comfyui_conform.nodes.token_groups import ConformTokenGroups
from hypothesis import example, given, settings
from hypothesis import strategies as st
from text_encoders import WIDTH, small_clip
from tiny_unet import tiny_unet

import nodes
from harness.random_models import seeded
from harness.sampling import guided, sample

NOISE = seeded("noise", (1, 4, 8, 16))
LEFT = (torch.arange(16) < 8).float().expand(1, 8, 16)
TEXTS = [
    ("a red cat and a blue dog", "red cat\nblue dog"),
    ("a blue cat and a red dog", "blue cat\nred dog"),
    ("the small fox, an owl", "small fox\nowl"),
    ("an oil painting", None),
]
WORDS = sorted({word for _, groups in TEXTS for word in (groups or "").split()})


@cache
def encoded(text, groups):
    """The conditioning, and a twin whose channels mark each word. The same nodes show what becomes of the words."""
    clip = small_clip("sd1")
    real = ConformTokenGroups.execute(clip, text, groups)[0] if groups else nodes.CLIPTextEncode().encode(clip, text)[0]
    ids = torch.tensor([token for token, _ in clip.tokenize(text)["l"][0]])
    marks = ids[:, None] == torch.tensor([clip.tokenize(word)["l"][0][1][0] for word in WORDS])
    return real, [[marks[None].float(), {}]]


UNARY = {
    "zero": lambda c: nodes.ConditioningZeroOut().zero_out(c),
    "left": lambda c: nodes.ConditioningSetMask().append(c, LEFT, "default", 1.0),
    "empty mask": lambda c: nodes.ConditioningSetMask().append(c, 0 * LEFT, "default", 1.0),
    "right area": lambda c: nodes.ConditioningSetArea().append(c, 64, 64, 64, 0, 1.0),
    "strength 0": lambda c: nodes.ConditioningSetAreaStrength().append(c, 0.0),
    "early": lambda c: nodes.ConditioningSetTimestepRange().set_range(c, 0.0, 0.4),
    "late": lambda c: nodes.ConditioningSetTimestepRange().set_range(c, 0.6, 1.0),
    "never": lambda c: nodes.ConditioningSetTimestepRange().set_range(c, 0.9, 1.0),
}
BINARY = {
    "combine": lambda a, b: nodes.ConditioningCombine().combine(a, b),
    "concat": lambda a, b: nodes.ConditioningConcat().concat(a, b),
    **{t: lambda a, b, t=t: nodes.ConditioningAverage().addWeighted(a, b, t) for t in (0, 0.2, 0.45, 0.8, 1)},
}
CHAINS = st.recursive(
    st.sampled_from(range(len(TEXTS))),
    lambda inner: (
        st.tuples(st.sampled_from(list(UNARY)), inner) | st.tuples(st.sampled_from(list(BINARY)), inner, inner)
    ),
    max_leaves=4,
)


def build(chain, twin):
    if isinstance(chain, int):
        return encoded(*TEXTS[chain])[twin]
    return (UNARY | BINARY)[chain[0]](*(build(inner, twin) for inner in chain[1:]))[0]


def draw(model, positive):
    return sample(model, positive, encoded(*TEXTS[3])[0], NOISE, steps=4, scheduler="simple")


@settings(max_examples=40)
@given(CHAINS, st.sampled_from(["fast", "keep_layout", "paper"]))
@example((0, 0, 1), "fast")
@example((0, 2, 0), "fast")
@example(("concat", 0, 2), "fast")
@example((0.8, 0, 2), "fast")
def test_guided_means_the_right_tokens_and_another_picture(chain, mode):
    positive, twins = build(chain, False), build(chain, True)
    model, reports = guided(tiny_unet(WIDTH), mode, refinements=0)
    is_changed = not torch.equal(draw(model, positive), draw(tiny_unet(WIDTH), positive))

    assert (reports[0].outcome().status == "guided") == is_changed
    if chain in [("concat", 0, 2), (0.8, 0, 2)]:
        assert is_changed
        assert any("joined on" in note for note in reports[0].outcome().notes) == (chain[0] == "concat")

    def leads(scene, marks):
        phrases = [subject.owner for subject in scene.subjects]
        words = [pair for phrase in phrases for pair in zip(phrase.label.split(), phrase.words, strict=True)]
        return all(marks[0, at, WORDS.index(word)] >= marks[0, at].max() > 0 for word, at in words)

    scenes = [options.get("conform_scene") for _, options in positive]
    true = [scene for scene, (marks, _) in zip(scenes, twins, strict=True) if scene and leads(scene, marks)]
    told = [trace.scene for trace in reports[0].traces if trace.changed_picture]
    assert all(told.count(scene) <= true.count(scene) for scene in told)
