import random

import numpy as np
from comfyui_conform.demo.judge import Verdict, judge
from comfyui_conform.demo.scenes import Placed, Thing, prompt_pairs, random_mentions, random_scene, render
from hypothesis import given
from hypothesis import strategies as st

seeds = st.integers(0, 2**31)
ASKED = [Thing("red", "square"), Thing("blue", "circle")]


@given(seeds)
def test_true_scenes_are_exact_even_with_noise(seed):
    scene = random_scene(random.Random(seed))
    noisy = render(scene) + np.random.default_rng(seed).normal(0, 0.1, (16, 16, 3))
    assert judge(noisy, [placed.thing for placed in scene]) == Verdict(True, True, False)


@given(seeds)
def test_noise_is_malformed(seed):
    assert judge(np.random.default_rng(seed).random((16, 16, 3)), ASKED[:1]) == Verdict(False, False, True)


def test_each_kind_of_mistake():
    def verdict(things, corners=((0, 0), (9, 9), (0, 9))):
        return judge(render([Placed(thing, *corner) for thing, corner in zip(things, corners, strict=False)]), ASKED)

    assert verdict([Thing("blue", "square"), Thing("red", "circle")]) == Verdict(False, False, False)
    assert verdict(ASKED[:1]) == Verdict(False, False, False)
    assert verdict([*ASKED, ASKED[0]]) == Verdict(True, False, False)
    assert verdict(ASKED, [(0, 0), (0, 6)]) == Verdict(False, False, True)
    assert verdict([]) == Verdict(False, False, True)


@given(seeds)
def test_captions_are_never_false(seed):
    rng = random.Random(seed)
    scene = random_scene(rng)
    for mention, placed in zip(random_mentions(scene, rng, 0.2), scene, strict=False):
        assert mention in (placed.thing, Thing("", placed.thing.shape))


def test_no_reported_pair_was_tuned_on():
    assert not set(map(frozenset, prompt_pairs("tune"))) & set(map(frozenset, prompt_pairs("report")))
