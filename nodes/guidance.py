"""CONFORM Guidance."""

from typing import Any, get_args

from comfy_api.latest import io

from ..conform_core.modes import METHODS
from ..conform_core.report import STRENGTH_ZERO, Report
from ..conform_core.settings import Objective, Settings, parse_points
from .host.page.announce import announcer
from .host.sampling.wrapper import with_guidance


def mode_and_strength() -> list[io.Input]:
    return [
        io.Combo.Input(
            "mode",
            options=["auto", *METHODS],
            default="auto",
            tooltip="fast fixes missing subjects, colours and places in a little more time. keep_layout keeps the "
            "seed's layout and fixes colours only. paper is the published method, and slow. "
            "auto is fast, or paper on SD1.x and SD2 at 15 steps or more.",
        ),
        io.Float.Input(
            "strength",
            default=1.0,
            min=0.0,
            max=10.0,
            step=0.05,
            tooltip="How hard to guide. 0 is off. Lower it if pictures look overcooked.",
        ),
    ]


def advanced_inputs() -> list[io.Input]:
    paper = Settings()
    advanced: dict[str, Any] = {"optional": True, "advanced": True}
    return [
        io.Float.Input(
            "temperature",
            default=paper.temperature,
            min=0.01,
            max=10.0,
            step=0.01,
            tooltip="For the conform objective: lower values concentrate on the words that overlap most.",
            **advanced,
        ),
        io.Float.Input(
            "window",
            default=paper.window,
            min=0.01,
            max=1.0,
            step=0.01,
            tooltip="The share of the way from noise to picture that gets nudges. Late ones add artefacts.",
            **advanced,
        ),
        io.String.Input(
            "refine_at",
            default=", ".join(f"{point:g}" for point in paper.refine_at),
            tooltip="Paper mode: where to nudge many times over, from 0 (pure noise) to the end of the window.",
            **advanced,
        ),
        io.Int.Input(
            "refinements",
            default=paper.refinements,
            min=0,
            max=200,
            tooltip="Paper mode: extra nudges at each refine_at point. They take most of the added time.",
            **advanced,
        ),
        io.Boolean.Input(
            "smoothing",
            default=paper.smoothing,
            tooltip="Blur each word's map a little, so that a stray speck does not count as the subject.",
            **advanced,
        ),
        io.Boolean.Input(
            "previous_maps",
            default=paper.previous_maps,
            tooltip="Paper mode: keep each subject where it was on the step before.",
            **advanced,
        ),
        io.Combo.Input(
            "objective",
            options=list(get_args(Objective)),
            default=paper.objective,
            tooltip="What the nudges aim for. conform keeps each subject with its colours. attend_and_excite makes "
            "the weakest subject show. divide_and_bind lets it show in several places. a_star keeps subjects apart.",
            **advanced,
        ),
        io.Float.Input(
            "presence",
            default=paper.presence,
            min=0.0,
            max=10.0,
            step=0.05,
            tooltip="Adds a pull towards the subject that shows least. Try 1 if subjects still go missing.",
            **advanced,
        ),
    ]


class ConformGuidance(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="ConformGuidance",
            display_name="CONFORM Guidance",
            category="conform",
            description="Keeps the prompt's subjects apart, each with its own colours. "
            "Encode the positive prompt with CONFORM Token Groups, and use any sampler.",
            inputs=[
                io.Model.Input("model", tooltip="The model to guide, after any LoRA."),
                *mode_and_strength(),
                *advanced_inputs(),
            ],
            outputs=[io.Model.Output(tooltip="Connect this to the sampler.")],
            hidden=[io.Hidden.unique_id],
            not_idempotent=True,  # or the cache would hand this node an output that reports to a twin
        )

    @classmethod
    def execute(cls, model: Any, mode: str, strength: float, **knobs: Any) -> io.NodeOutput:
        if "refine_at" in knobs:
            knobs["refine_at"] = parse_points(knobs["refine_at"])
        announce = announcer(cls.hidden.unique_id)
        if strength == 0:
            announce(Report(mode, 0, reason=STRENGTH_ZERO, finished=True))
        return io.NodeOutput(with_guidance(model, mode, strength, announce, **knobs))
