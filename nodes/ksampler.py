"""CONFORM KSampler."""

from typing import Any

import comfy.samplers
from comfy_api.latest import io

import nodes

from ..conform_core.pictures.step_figure import step_figure
from ..conform_core.report import DENOISE_ZERO, STRENGTH_ZERO, Report
from .guidance import mode_and_strength
from .host.page.announce import announcer
from .host.sampling.wrapper import knobs_of, with_guidance


class ConformKSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        samplers = comfy.samplers.KSampler
        return io.Schema(
            node_id="ConformKSampler",
            display_name="CONFORM KSampler",
            category="conform",
            description="KSampler with CONFORM Guidance built in. It also draws where each subject was at each step.",
            inputs=[
                io.Model.Input("model", tooltip="The model to sample and guide."),
                io.Int.Input(
                    "seed", min=0, max=2**64 - 1, default=0, control_after_generate=True, tooltip="Picks the noise."
                ),
                io.Int.Input("steps", default=20, min=1, max=10000, tooltip="More steps are slower and cleaner."),
                io.Float.Input(
                    "cfg",
                    default=8.0,
                    min=0.0,
                    max=100.0,
                    step=0.1,
                    round=0.01,
                    tooltip="How closely to follow the prompt.",
                ),
                io.Combo.Input("sampler_name", options=samplers.SAMPLERS, tooltip="How each step removes noise."),
                io.Combo.Input("scheduler", options=samplers.SCHEDULERS, tooltip="How much noise each step removes."),
                io.Conditioning.Input("positive", tooltip="The prompt, from CONFORM Token Groups."),
                io.Conditioning.Input("negative", tooltip="What to keep out of the picture."),
                io.Latent.Input("latent_image", tooltip="An empty latent, or a picture to rework."),
                io.Float.Input(
                    "denoise",
                    default=1.0,
                    min=0.0,
                    max=1.0,
                    step=0.01,
                    tooltip="How much to redraw. Below about 0.75, a picture is only refined, and not guided.",
                ),
                *mode_and_strength(),
            ],
            outputs=[
                io.Latent.Output(tooltip="The sampled latent."),
                io.Image.Output(display_name="maps", tooltip="A row per subject or part, a column per step."),
            ],
            hidden=[io.Hidden.unique_id],
            not_idempotent=True,  # or the cache would hand this node an output that reports to a twin
        )

    @classmethod
    def execute(cls, model: Any, mode: str, strength: float, **sampling: Any) -> io.NodeOutput:
        announce = announcer(cls.hidden.unique_id)
        reports: list[Report] = []

        def observe(report: Report) -> None:
            reports[:] = [report]
            announce(report)

        guided = with_guidance(model, mode, strength, observe, **knobs_of(model))
        (latent,) = nodes.KSampler().sample(guided, **sampling)
        if not reports:
            observe(Report(mode, 0, reason=DENOISE_ZERO if strength else STRENGTH_ZERO, finished=True))
        return io.NodeOutput(latent, step_figure(reports[0], len(latent["samples"])))
