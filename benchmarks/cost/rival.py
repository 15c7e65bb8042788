"""Times diffusers' Attend-and-Excite pipeline, whose loop the CONFORM authors' pipeline shares."""

from functools import partial
from typing import Any
from unittest.mock import patch

import torch

from harness.diffusers_rival import attend_and_excite_pipeline
from harness.random_models import fill, seeded, tiled

from .passes import seconds


def attend_and_excite_seconds(device: torch.device, dtype: torch.dtype, channels: int, side: int) -> float:
    """50 steps with 85 updates, added up from its second step. It gathers maps at every step, and 63 more times."""
    pipeline, times = attend_and_excite_pipeline(channels), []
    fill(pipeline.unet, tiled)
    pipeline.to(device, dtype)

    def timed(function: Any, *args: Any, **kwargs: Any) -> Any:
        results = []
        times.append(seconds(lambda: results.append(function(*args, **kwargs))))
        return results[0]

    text = seeded("positive", (1, 77, 768)).to(device, dtype)
    options = {"prompt_embeds": text, "negative_prompt_embeds": text, "thresholds": {}, "output_type": "latent"}
    with (
        patch.object(pipeline.unet, "forward", partial(timed, pipeline.unet.forward)),
        patch.object(pipeline, "_update_latent", partial(timed, pipeline._update_latent)),
    ):
        pipeline(None, [3, 7], side, side, num_inference_steps=2, **options)
    forward, backward, step = times[-3:]
    return 50 * step + (50 + 63) * forward + 85 * backward
