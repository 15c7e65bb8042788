"""Which conditioning entries a sampling run guides, and why it leaves the others alone."""

from dataclasses import dataclass, field, replace
from typing import Any

import comfy.samplers
from torch import Tensor

from ....conform_core.report import Reason
from ....conform_core.settings import Settings
from ..families import Family
from ..patches import runs_in_tiles
from ..text.conditioning import (
    SCENE_KEY,
    holds_its_words,
    is_doubled,
    is_regional,
    is_worth_guiding,
    scene_of,
    untimed,
    was_lengthened,
)
from .area_copies import own_positives
from .course import Course, node_reworks_a_picture
from .guided_prompt import GuidedPrompt
from .run import Run

Entry = dict[str, Any]

NO_GROUPS = Reason(
    "no_groups",
    "the positive prompt has no groups.",
    "Encode it with CONFORM Token Groups. Concat and Average keep only the groups of conditioning_to.",
)
GROUPS_ON_NEGATIVE = Reason(
    "groups_on_negative", "only the negative prompt has groups.", "Connect CONFORM Token Groups to positive."
)
NO_POSITIVE = Reason(
    "no_positive", "this guider has no positive prompt.", "Use a guider that has one, such as CFG Guider."
)
APART_ALREADY = Reason(
    "apart_already",
    "each subject has a prompt of its own, which already keeps them apart.",
    "A subject is guided within its Set Mask or Set Area region if it has two coloured parts, or a count.",
)
ZEROED = Reason("zeroed", "the grouped prompt was zeroed out.", "Use Conditioning Zero Out on the negative only.")
OUTWEIGHED = Reason(
    "outweighed",
    "a node after Token Groups replaced the grouped words, or mixed them with another prompt.",
    "In Conditioning Average, give the grouped prompt a strength of 0.85 or more.",
)
DOUBLED = Reason(
    "doubled_tokens",
    "NegPiP has doubled the prompt's tokens, and they cannot be followed in this model.",
    "On SD1 and SDXL, connect NegPiP's model output too. On other models, bypass NegPiP.",
)
WEIGHTLESS = Reason(
    "weightless",
    "the grouped prompt reaches no part of the picture.",
    "Check that its strength and the CFG are above 0, and that its mask and the inpainting mask are not empty.",
)
UNSAMPLING = Reason("unsampling", "this pass adds noise. The pass that removes it again is guided.")
REFINING = Reason(
    "refining",
    "at this denoise the pass only refines a layout that is already there.",
    "Guide the first pass, or raise denoise to 0.8 or more.",
)
NO_STEP = Reason(
    "no_step", "none of this pass's steps is one that this mode guides.", "Guide the rest of the run too, or add steps."
)
PIECES = Reason(
    "pieces",
    "this pass works on tiles or crops, which need not hold every subject.",
    "Guide a first pass that draws the whole picture at once.",
)
NOTHING_TO_STEER = Reason(
    "nothing_to_steer", "keep_layout only mends colours and parts, and the prompt gives none.", "Use fast mode."
)
HIDDEN = Reason(
    "hidden_attention",
    "another node skips or replaces the attention that CONFORM steers, as caches, NAG and IPAdapter do.",
    "Bypass that node, or use fast mode, whose updates still work.",
)
UNSTEERED = f"No step was steered: {HIDDEN.cause}"
RESIZED = "The sampler changed the latent's size, and what came after was not guided."
JOINED_ON = (
    "What was joined on after the grouped prompt is not guided. To guide it, put Token Groups after the join, "
    "with a line that says CONCAT between the two texts."
)


@dataclass(frozen=True)
class Choice:
    """`reason` is given where there are no `entries`."""

    entries: list[Entry] = field(default_factory=list)
    reason: Reason | None = None
    notes: list[str] = field(default_factory=list)


def choose(guider: Any, course: Course, model_options: dict[str, Any], noise: Tensor, mask: Tensor | None) -> Choice:
    if not guider.conds.get("positive"):
        return Choice(reason=NO_POSITIVE)
    grouped = [entry for entry in own_positives(guider) if SCENE_KEY in entry]
    if not grouped:
        on_negative = any(SCENE_KEY in entry for entry in guider.conds.get("negative") or [])
        return Choice(reason=GROUPS_ON_NEGATIVE if on_negative else NO_GROUPS)
    if reason := why_leave_pass(course, model_options):
        return Choice(reason=reason)
    worth = [entry for entry in grouped if is_worth_guiding(entry)]
    if not worth:
        return Choice(reason=why_nothing_to_guide(grouped))

    reasons = [WEIGHTLESS if guider.cfg == 0 else why_leave_entry(entry, model_options, noise, mask) for entry in worth]
    entries = [without_stale_note(entry) for entry, reason in zip(worth, reasons, strict=True) if not reason]
    if not entries:
        return Choice(reason=reasons[0])
    notes = [f"One prompt was not guided: {reason.cause}" for reason in reasons if reason]
    return Choice(entries, notes=notes + [JOINED_ON] * any(map(was_lengthened, entries)))


def without_stale_note(entry: Entry) -> Entry:
    """Token Groups cannot know that a lone subject will get a region, and notes that it is too few."""
    scene = scene_of(entry)
    return entry if scene.can_be_guided else entry | {SCENE_KEY: replace(scene, note="")}


def why_leave_pass(course: Course, model_options: dict[str, Any]) -> Reason | None:
    if runs_in_tiles(model_options) or (course.start != "noise" and node_reworks_a_picture()):
        return PIECES
    return UNSAMPLING if course.adds_noise else REFINING if course.only_refines else None


def why_nothing_to_guide(grouped: list[Entry]) -> Reason:
    regions = [entry for entry in grouped if is_regional(entry)]
    if len(regions) > 1 or len({scene_of(entry).subjects for entry in grouped} - {()}) > 1:
        return APART_ALREADY
    scene = max(map(scene_of, grouped), key=lambda scene: len(scene.subjects))
    remedy = scene.note or "Write two subjects in groups, or give one a place or a count."
    if not scene.subjects:
        return Reason("no_subjects", "there are no subjects.", remedy)
    return Reason("one_subject", "there is nothing to keep apart.", remedy)


def why_leave_entry(
    entry: Entry, model_options: dict[str, Any], noise: Tensor, denoise_mask: Tensor | None
) -> Reason | None:
    if not entry["cross_attn"].any():
        return ZEROED
    if not holds_its_words(entry):
        return OUTWEIGHED
    if is_doubled(entry["cross_attn"]) and not model_options["transformer_options"].get("patches", {}).get(
        "attn2_patch"
    ):
        return DOUBLED
    # The host cuts its input down to the entry's area, so the inpainting mask can stand in for the latent.
    free = noise.new_ones(noise.shape) if denoise_mask is None else denoise_mask.expand_as(noise)
    reach = comfy.samplers.get_area_and_mult(untimed(entry), free, None)
    return None if (reach.input_x * reach.mult).any() else WEIGHTLESS


def why_idle(run: Run, settings: Settings, family: Family) -> Reason | None:
    has_terms = any(prompt.guide.score.terms for prompt in run.prompts)
    can_steer = any(prompt.steering.describes for prompt in run.prompts)
    can_place = any(prompt.trace.scene.has_places for prompt in run.prompts)
    if (has_terms and run.pending) or (can_steer and run.watch.described) or (can_place and run.watch.arranged):
        return None
    if not has_terms and not can_steer:
        return APART_ALREADY
    if can_steer or settings.method.updates != "none":
        return NO_STEP
    return replace(NOTHING_TO_STEER, remedy="") if family.no_gradient else NOTHING_TO_STEER


def missed_its_steering(run: Run) -> bool:
    """Whether a step was to be steered, for a prompt that is active throughout, and none was."""

    def was_due(prompt: GuidedPrompt) -> bool:
        watch = run.watch
        if prompt.trace.scene.has_places and watch.arranged:
            return True
        return prompt.steering.describes and any(r < step <= run.index for r in watch.read for step in watch.described)

    always = (p for p in run.prompts if p.entry.get("start_percent", 0) == 0 and p.entry.get("end_percent", 1) == 1)
    return any(was_due(prompt) and not prompt.trace.steered_steps for prompt in always)
