"""When steering is boosted, and the second pass, steered the other way, that shows what to boost."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import comfy.samplers
import torch
from torch import Tensor

from ....conform_core.schedule import NO_BOOSTS, Boosts, affordable
from ....conform_core.settings import Settings
from ....conform_core.steering import boost
from ..families import Family
from ..gradient.gradient_pass import input_scale
from ..gradient.plain_running import stock_forwards, without_shortcuts
from ..gradient.recording import generator_of
from ..swapping import swapped
from .course import Course
from .guided_prompt import GuidedPrompt, cropped
from .shift import Shift
from .steering import Steerer


def boosts_for(prompts: Sequence[GuidedPrompt], family: Family, settings: Settings, course: Course) -> Boosts:
    scenes = [prompt.trace.scene for prompt in prompts]
    # A count needs all the spare time for its updates.
    if course.cfg >= family.boosted_below or any(scene.has_counts for scene in scenes):
        return NO_BOOSTS
    wanted = Boosts(any(scene.has_sides for scene in scenes), any(prompt.steering.describes for prompt in prompts))
    return affordable(wanted, course.progress, settings, course.passes_per_step)


class Booster:
    def __init__(self, model: Any, shift: Shift, steps: Iterable[int], size: float) -> None:
        self.model, self.shift, self.due, self.size = model, shift, set(steps), size

    @contextmanager
    def around(
        self, steerer: Steerer, aims: Sequence[bool], x: Tensor, sigma: Tensor, model_options: dict[str, Any]
    ) -> Iterator[None]:
        """Surrounds a steered call of the guider on `x`, and boosts what follows if that is due."""
        if steerer.step not in self.due:
            yield
            return
        self.due.remove(steerer.step)  # a solver may call twice in a step
        random = generator_of(x.device)
        before = random.get_rng_state()
        yield
        after = random.get_rng_state()
        for prompt in steerer.predictions:
            random.set_rng_state(before)  # patches such as token merging must draw the same numbers again
            change = boost(self.effect(steerer, prompt, aims, x, sigma, model_options), self.size)
            self.shift.add(change / input_scale(self.model, sigma), sigma)
        random.set_rng_state(after)

    def effect(
        self,
        steerer: Steerer,
        prompt: GuidedPrompt,
        aims: Sequence[bool],
        x: Tensor,
        sigma: Tensor,
        model_options: dict[str, Any],
    ) -> Tensor:
        """The steered prediction less the contrary one, and 0 where the prompt may not change the latent."""
        describing, arranging = aims
        bias = prompt.steering.bias(prompt.maps, describing, arranging, contrary=True)
        assert bias
        contrary = Steerer([prompt], steerer.step, reads=False, biases={prompt: bias})
        options = contrary.added_to(without_shortcuts(model_options))
        with swapped(stock_forwards(self.model.diffusion_model)):
            comfy.samplers.calc_cond_batch(self.model, [[prompt.entry]], x, sigma, options)
        effect, steered = torch.zeros_like(x), steerer.predictions[prompt]
        cropped(prompt.entry, effect).copy_(steered - contrary.predictions.get(prompt, steered))
        return effect if prompt.region is None else effect * prompt.region
