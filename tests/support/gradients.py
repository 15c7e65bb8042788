"""Takes the pack's gradient inside a real sampling run, and compares it with finite differences."""

from unittest.mock import patch

import torch
from comfy.patcher_extension import WrappersMP
from comfyui_conform.conform_core import layout
from comfyui_conform.conform_core.guide import Guide
from comfyui_conform.conform_core.scene import Scene, Subject
from comfyui_conform.conform_core.settings import Settings
from comfyui_conform.conform_core.terms import COUNT, PLACE
from comfyui_conform.nodes.host.families import family_of
from comfyui_conform.nodes.host.gradient.gradient_pass import GradientPass, Saving
from comfyui_conform.nodes.host.gradient.probe import Probe
from comfyui_conform.nodes.host.measuring import measured
from comfyui_conform.nodes.host.text.conditioning import scene_of

from harness.random_models import seeded
from harness.sampling import sample


class Landscape:
    """The loss as a function of the latent, at the first step of a run."""

    def __init__(self, guider, noise, sigma, options, mode, saving):
        model, entry = guider.inner_model, guider.conds["positive"][0]
        groups = scene_of(entry).subjects
        positions = [position for group in groups for position in group.words]
        self.sigma, self.options = sigma, options
        self.guide = Guide([len(group.words) for group in groups], Settings(mode), sigma.device)
        family = measured(family_of(model), model, [entry], noise, sigma, options, gradient=False)
        probe = Probe(
            (family.paper_taps if mode == "paper" else family.taps)(model.diffusion_model),
            positions,
            entry["cross_attn"].shape[1],
            sigma.device,
        )
        self.gradient_pass = GradientPass(model, family, entry, probe)
        self.gradient_pass.saving = saving

    def maps(self, latent):
        return self.gradient_pass.maps(latent, self.sigma, self.options)

    def loss(self, latent):
        # In fp64, so that the differences are not lost in rounding.
        return self.guide.score(self.maps(latent).double()).loss.sum()

    def gradient(self, latent):
        with torch.inference_mode(False), torch.enable_grad():
            leaf = latent.clone().requires_grad_()
            return torch.autograd.grad(self.loss(leaf), leaf)[0]

    def finite_difference_error(self, latent, size=0.001):
        """The worst miss over three directions, as a share of the slope along the gradient."""
        gradient = self.gradient(latent)
        steepest = gradient / gradient.square().mean().sqrt()
        directions = [steepest] + [(steepest + seeded(name, latent.shape).to(latent)) / 2 for name in "ab"]
        slopes = [(self.loss(latent + size * d) - self.loss(latent - size * d)) / (2 * size) for d in directions]
        misses = [(slope - (gradient * d).sum()).abs() for slope, d in zip(slopes, directions, strict=True)]
        return float(max(misses) / slopes[0].abs())


def explore(model, positive, noise, visit, mode="paper", saving=Saving.KEEP_ACTIVATIONS, **options):
    """The result of `visit(landscape, latent)`, called where the sampler would start."""
    results = []

    def wrapper(_executor, guider, sigmas, extra_args, _callback, noise, *_):
        sigma = sigmas[1].repeat(len(noise))
        results.append(visit(Landscape(guider, noise, sigma, extra_args["model_options"], mode, saving), noise))
        return noise

    model = model.clone()
    model.add_wrapper(WrappersMP.SAMPLER_SAMPLE, wrapper)
    sample(model, positive, positive, noise, steps=4, **options)
    return results[0]


def as_first_found(find):
    found = []

    def held(*arguments):
        if not found:
            found.append(find(*arguments))
        return found[0]

    return held


def layout_terms_agree(model, positive, noise):
    """Whether the place term's gradient agrees with finite differences, and whether the count term's does."""
    cat, dog = (subject.owner for subject in scene_of(positive[0][1]).subjects)
    scene = Scene((Subject(cat, place=("left",)), Subject(dog, place=("bottom",), count=2)))

    def visit(landscape, latent):
        landscape.guide, agreed = Guide(scene, Settings("fast")), []
        for term in (PLACE, COUNT):
            landscape.guide.score.terms = [term]
            # A count's peaks are cells, so its loss jumps where two tie. They are held where they first lie.
            with patch.object(layout, "instances", as_first_found(layout.instances)):
                agreed.append(landscape.finite_difference_error(latent) < 0.02)
        return agreed

    return explore(model, positive, noise, visit)
