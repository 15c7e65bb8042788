"""Times diffusers' Attend-and-Excite pipeline, whose loop the CONFORM authors' pipeline shares."""

import time
from typing import Any, NamedTuple
from unittest.mock import patch

import torch

from harness.diffusers_rival import attend_and_excite_pipeline
from harness.random_models import fill, seeded, tiled


class PassTimes(NamedTuple):
    step: float  # the ordinary denoising pass, with CFG
    forward: float  # the pass that gathers maps
    backward: float

    def whole_run(self) -> float:
        """50 steps with 85 updates. It gathers maps at every step, and 21 more times at each of three refinements."""
        return 50 * self.step + (50 + 3 * 21) * self.forward + 85 * self.backward


class Rival:
    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        self.pipeline = attend_and_excite_pipeline()
        fill(self.pipeline.unet, tiled)
        self.pipeline.to(device, dtype)
        self.text = seeded("positive", (1, 77, 768)).to(device, dtype)

    def time_one_step(self) -> PassTimes:
        seconds = []

        def timed(function: Any) -> Any:
            def call(*args: Any, **kwargs: Any) -> Any:
                start = time.perf_counter()
                result = function(*args, **kwargs)
                getattr(result, "sample", result).cpu()  # waits for a GPU
                seconds.append(time.perf_counter() - start)
                return result

            return call

        pipeline = self.pipeline
        with (
            patch.object(pipeline.unet, "forward", timed(pipeline.unet.forward)),
            patch.object(pipeline, "_update_latent", timed(pipeline._update_latent)),
        ):
            embeds = {"prompt_embeds": self.text, "negative_prompt_embeds": self.text}
            pipeline(None, [3, 7], num_inference_steps=1, thresholds={}, output_type="latent", **embeds)
        forward, backward, step = seconds
        return PassTimes(step, forward, backward)
