"""A narrow SD1.5 with a grouped prompt, for tests that sample it."""

from dataclasses import replace
from functools import cache

from comfyui_conform.conform_core.scene import Scene
from comfyui_conform.nodes.host.text.conditioning import SCENE_KEY

from harness.random_models import random_conditioning, random_unet, seeded
from harness.sampling import sample

GROUPS = [[2, 3], [6, 7]]
NOISE = seeded("noise", (1, 4, 16, 16))


@cache
def narrow_sd15():
    return random_unet("SD15")


def prompt(name="positive", groups=GROUPS, **options):
    return random_conditioning(narrow_sd15(), name, groups, **options)


def placed(conditioning, *changes):
    [(text, options)] = conditioning
    subjects = tuple(replace(s, **change) for s, change in zip(options[SCENE_KEY].subjects, changes, strict=True))
    return [[text, options | {SCENE_KEY: Scene(subjects)}]]


def draw(model, positive=None, negative=None, noise=NOISE, steps=4, **options):
    return sample(model, positive or prompt(), negative or prompt("negative", None), noise, steps=steps, **options)


def losses(report, trace=0):
    return [float(loss[0]) for loss in report.traces[trace].losses]
