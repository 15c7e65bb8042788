"""When steering is boosted, and the second pass, steered the other way, that shows what to boost."""

from collections.abc import Sequence
from typing import Any

import comfy.samplers
import torch
from torch import Tensor

from ....conform_core.schedule import NO_BOOSTS, Boosts, affordable
from ....conform_core.settings import Settings
from ..families import Family
from ..gradient.plain_running import stock_forwards, without_shortcuts
from ..swapping import swapped
from .course import Course
from .guided_prompt import GuidedPrompt, cropped
from .steering import Steerer


def boosts_for(prompts: Sequence[GuidedPrompt], family: Family, settings: Settings, course: Course) -> Boosts:
    scenes = [prompt.trace.scene for prompt in prompts]
    # A count needs all the spare time for its updates.
    if course.cfg >= family.boosted_below or any(scene.has_counts for scene in scenes):
        return NO_BOOSTS
    wanted = Boosts(any(scene.has_sides for scene in scenes), any(prompt.steering.describes for prompt in prompts))
    return affordable(wanted, course.progress, settings, course.passes_per_step)


def steerings_effect(
    model: Any,
    steerer: Steerer,
    prompt: GuidedPrompt,
    aims: Sequence[bool],
    x: Tensor,
    sigma: Tensor,
    model_options: dict[str, Any],
) -> Tensor:
    """On the whole latent, and 0 where the prompt may not change it. `steerer` has just run on `x`."""
    describing, arranging = aims
    bias = prompt.steering.bias(prompt.maps, describing, arranging, contrary=True)
    assert bias
    contrary = Steerer([prompt], steerer.step, reads=False, biases={prompt: bias})
    options = contrary.added_to(without_shortcuts(model_options))
    with swapped(stock_forwards(model.diffusion_model)):
        comfy.samplers.calc_cond_batch(model, [[prompt.entry]], x, sigma, options)
    effect, steered = torch.zeros_like(x), steerer.predictions[prompt]
    cropped(prompt.entry, effect).copy_(steered - contrary.predictions.get(prompt, steered))
    return effect if prompt.region is None else effect * prompt.region
