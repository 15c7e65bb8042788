"""The boost: a move of the latent along what steering did to a prediction."""

import pytest
import torch
from comfyui_conform.conform_core.settings import Calibration
from comfyui_conform.nodes.host.gradient.gradient_pass import input_scale
from comfyui_conform.nodes.host.sampling import run
from comfyui_conform.nodes.host.sampling.boosting import Booster
from family_cases import CASES
from narrow_sd15 import narrow_sd15, placed, prompt

from harness.random_models import seeded
from harness.sampling import guided, sample

SIDES = {"place": ("left",)}, {"place": ("bottom",)}
MIRRORED = {"place": ("right",)}, {"place": ("top",)}


def set_up(name):
    if name == "SD15":
        return narrow_sd15(), prompt(), seeded("noise", (2, 4, 16, 24))
    return CASES[name].model(), CASES[name].prompt(), CASES[name].noise()


class Enough(BaseException):
    pass


def first_calls(model, positive, noise, strength=1, **options):
    """What the guider was given, and gave, at a run's first two steps."""
    model, calls = guided(model, "fast", strength)[0], []

    def note(args):
        calls.append(args)
        if len(calls) == 2:
            raise Enough
        return args["denoised"]

    model.set_model_sampler_post_cfg_function(note)
    with pytest.raises(Enough):
        sample(model, positive, positive, noise, steps=8, cfg=1, scheduler="simple", **options)
    return calls


def first_boost(model, positive, noise, **options):
    """How far the second step's input lies from Euler's, at unit variance and the first step's noise level."""
    first, second = first_calls(model, positive, noise, **options)
    share = second["sigma"][0] / first["sigma"][0]
    euler = torch.lerp(first["denoised"], first["input"], share)
    return (second["input"] - euler) / share * input_scale(model.model, first["sigma"])


@pytest.fixture
def no_updates(monkeypatch):
    monkeypatch.setattr(run, "plan", lambda *_: [])


@pytest.fixture
def boosted_steps(monkeypatch):
    steps, effect = [], Booster.effect
    monkeypatch.setattr(Booster, "effect", lambda *args: (steps.append(args[1].step), effect(*args))[1])
    return steps


@pytest.mark.parametrize("name", ["SD15", "Flux.1 Kontext", "Z-Image", "PixArt"])
def test_the_latent_moves_from_the_mirrored_scenes_prediction_towards_its_own(name, no_updates):
    model, positive, noise = set_up(name)
    own, mirrored = (first_calls(model, placed(positive, *sides), noise)[0]["denoised"] for sides in (SIDES, MIRRORED))
    limit = Calibration().for_latent(noise[0].numel()).fast_limit
    for moved, difference in zip(first_boost(model, placed(positive, *SIDES), noise), own - mirrored, strict=True):
        expected = difference * min(1, limit / difference.square().mean().sqrt())
        assert (moved - expected).norm() < 0.02 * expected.norm()


@pytest.mark.parametrize("kind", ["mask", "area"])
def test_a_regional_prompt_moves_its_own_region_alone(kind, no_updates):
    model, positive, noise = set_up("SD15")
    mask = torch.zeros(1, 16, 24).index_fill(2, torch.arange(8, 24), 1)
    [[text, options]] = placed(positive, *SIDES)
    region = {"mask": mask} if kind == "mask" else {"area": (16, 16, 0, 8)}
    moved = first_boost(model, [[text, options | region], *prompt("setting", None)], noise).abs()
    assert moved[..., :8].max() < 1e-3 * moved[..., 8:].max()


@pytest.mark.parametrize(
    ("name", "asked", "options", "expected"),
    [
        ("SD15", SIDES, {"cfg": 1}, [0]),
        ("SD15", SIDES, {"cfg": 1, "scheduler": "normal"}, [0]),
        ("SD15", SIDES, {"cfg": 1, "scheduler": "beta"}, [0]),
        ("SD15", SIDES, {"cfg": 2}, [0, 3]),
        ("SD15", SIDES, {"cfg": 2, "sampler": "dpm_2"}, [0, 3]),
        ("SD15", SIDES, {"cfg": 7}, []),
        ("SD15", SIDES, {"cfg": 1, "steps": 4}, []),
        ("SD15", ({}, {}), {"cfg": 1}, []),
        ("SD15", ({"place": ("centre",)}, {}), {"cfg": 1}, []),
        ("SD15", ({"place": ("left",)}, {"count": 2}), {"cfg": 2}, []),
        ("Z-Image", SIDES, {"cfg": 1}, [0]),
        ("Z-Image", SIDES, {"cfg": 2}, []),
    ],
)
def test_steering_is_boosted_once_where_it_is_weak_and_time_allows(name, asked, options, expected, boosted_steps):
    model, positive, noise = set_up(name)
    positive = placed(positive, *asked)
    sample(guided(model, "fast")[0], positive, positive, noise[:1], **{"steps": 8, "scheduler": "simple"} | options)
    assert boosted_steps == expected
