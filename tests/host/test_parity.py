"""The authors' own numbers, through ComfyUI's real sampler. See reference/README.md."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from harness.random_models import random_conditioning, random_unet, seeded
from harness.sampling import guided, sample

REFERENCE = load_file(Path(__file__).parents[1] / "reference" / "official_sd15.safetensors")
CASES = {
    "pairs": ([[2, 3], [6, 7]], (32, 32), 85),
    "singletons": ([[2], [5]], (16, 16), 64),
    "uneven": ([[2, 3, 4], [7], [10, 11]], (16, 24), 85),
}


@pytest.mark.parametrize("case", CASES)
def test_paper_mode_matches_the_authors(case):
    groups, size, updates = CASES[case]
    model, reports = guided(random_unet("SD15"))
    positive, negative = random_conditioning(model, "positive", groups), random_conditioning(model, "negative")

    latent = sample(model, positive, negative, seeded("noise", (1, 4, *size)), steps=50, scheduler="ddim_uniform")

    final, unguided = REFERENCE[f"{case}.final"], REFERENCE[f"{case}.final_unguided"]
    error = (model.model.process_latent_in(latent) - final).norm() / (final - unguided).norm()
    losses = torch.cat(reports[0].traces[0].losses).cpu()
    assert len(losses) == updates
    loss_error = (losses - REFERENCE[f"{case}.losses"]).abs().max()
    print(f"{case}: error {error:.1e}, losses within {loss_error:.1e}")
    assert error < 0.001
    assert loss_error < 1e-4
