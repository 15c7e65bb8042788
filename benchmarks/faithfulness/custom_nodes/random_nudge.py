"""The control: fast mode's schedule and step size, with no gradient and no steering behind them.

It stands alone, in a server's custom_nodes, and changes only the one run that CONFORM Guidance is about to plan.
"""

from collections.abc import Iterator
from typing import Any

import torch
from comfy.patcher_extension import WrappersMP
from comfy_api.latest import io
from torch import Tensor


def at_random(executor: Any, guider: Any, sigmas: Tensor, extra_args: dict[str, Any], *args: Any) -> Tensor:
    generator = torch.Generator().manual_seed(extra_args["seed"] + 2**31)  # not the picture's own noise

    def nudges(latent: Tensor, _sigma: Tensor, step: Any, *_: Any) -> Iterator[Tensor]:
        for _update in range(step.updates):
            latent = latent + step.size * torch.randn(latent.shape, generator=generator).to(latent)
            yield latent

    def begin(*args: Any) -> Any:
        run = plan(*args)
        run.watch = type(run.watch)()
        for prompt in (prompt for prompt in run.prompts if prompt.guide.score.terms):
            prompt.nudges = nudges
        return run

    if follower := getattr(guider, "conform_follower", None):
        plan, follower.begin = follower.begin, begin
    return executor(guider, sigmas, extra_args, *args)


class RandomNudge(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        model = io.Model.Input("model", tooltip="From CONFORM Guidance in fast mode.")
        return io.Schema("BenchmarkRandomNudge", category="benchmark", inputs=[model], outputs=[io.Model.Output()])

    @classmethod
    def execute(cls, model: Any) -> io.NodeOutput:
        model = model.clone()
        model.add_wrapper_with_key(WrappersMP.SAMPLER_SAMPLE, "random nudge", at_random)
        return io.NodeOutput(model)


NODE_CLASS_MAPPINGS = {"BenchmarkRandomNudge": RandomNudge}
