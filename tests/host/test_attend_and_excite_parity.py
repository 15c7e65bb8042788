"""attend_and_excite in paper mode through ComfyUI's sampler, against diffusers' pipeline on the same weights."""

from unittest.mock import patch

import comfy.utils
import pytest
import torch

from harness.diffusers_rival import attend_and_excite_pipeline
from harness.random_models import random_conditioning, random_unet, seeded
from harness.sampling import guided, sample


def run_diffusers(model, texts, noise, nouns):
    """The final latent, and the loss before each update."""
    pipeline, losses = attend_and_excite_pipeline(32), []
    weights = model.model.diffusion_model.state_dict()
    names = comfy.utils.unet_to_diffusers(model.model.model_config.unet_config)
    pipeline.unet.load_state_dict({name: weights[names[name]] for name in pipeline.unet.state_dict()})
    update = pipeline._update_latent

    def noting(latents, loss, step_size):
        losses.append(loss.item())
        return update(latents, loss, step_size)

    sigma = model.model.model_sampling.sigmas[981].cpu()
    with patch.object(pipeline, "_update_latent", noting):
        final = pipeline(
            None,
            nouns,
            height=8 * noise.shape[2],
            width=8 * noise.shape[3],
            latents=noise * sigma / (1 + sigma**2).sqrt(),  # where ComfyUI starts
            prompt_embeds=texts[0][0][0],
            negative_prompt_embeds=texts[1][0][0],
            attn_res=(noise.shape[2] // 4, noise.shape[3] // 4),
            output_type="latent",
        ).images
    return final, losses


# Louder nouns give sharper maps, which reach the goals and so end refinements early.
@pytest.mark.parametrize(
    ("groups", "loudness", "refined"),
    [([[2, 3], [6, 7]], 1, [9, 21, 21]), ([[2], [5], [9]], 2, [1, 15, 21]), ([[2, 3], [6, 7]], 3, [1, 1, 5])],
)
def test_it_matches_diffusers(groups, loudness, refined):
    plain, noise = random_unet("SD15"), seeded("noise", (1, 4, 16, 16))
    texts = random_conditioning(plain, "positive", groups), random_conditioning(plain, "negative")
    nouns = [group[-1] for group in groups]
    texts[0][0][0][:, nouns] *= loudness
    expected, expected_losses = run_diffusers(plain, texts, noise, nouns)

    model, reports = guided(plain, objective="attend_and_excite")
    final, unguided = (
        plain.model.process_latent_in(sample(arm, *texts, noise, steps=50, scheduler="ddim_uniform"))
        for arm in (model, plain)
    )

    trace = reports[0].traces[0]
    error = (final.cpu() - expected).norm() / (expected - unguided.cpu()).norm()
    print(f"{len(trace.steps)} updates, error {error:.1e}")
    assert torch.cat(trace.losses).tolist() == pytest.approx(expected_losses, abs=1e-3)
    assert [trace.steps.count(step) for step in (0, 10, 20)] == refined
    assert error < 0.001
