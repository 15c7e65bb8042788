"""Finds where a transformer's picture attends to its prompt, by trying the loaded model.

On first use every block is surveyed. Each later run measures its own prompts at its own size, but only as deep as
the first block of each kind, so nothing is ever inferred from another prompt or size.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from ..families import Family, refusal
from ..families.transformer_tap import Layout, Layouts, TransformerTap
from ..families.transformers import is_verified, with_taps
from .hollow import Hollow
from .layout import Finding, Unfit, find_layout, sides_of
from .slope import check_gradient

# What limits or adds to a prompt's effect, and moves no token.
BESIDE_THE_POINT = {"mask", "default", "timestep_start", "timestep_end", "control", "hooks"}


class Survey(NamedTuple):
    # For each block in which the picture attends to the prompt, the first block that is laid out like it.
    firsts: dict[nn.Module, nn.Module]
    last: tuple[nn.Module, int]  # where later passes can end


@dataclass
class Knowledge:
    surveys: dict[str, Survey] = field(default_factory=dict)  # by set-up
    gradient_is_sound: bool = False


KNOWLEDGE: WeakKeyDictionary[nn.Module, Knowledge] = WeakKeyDictionary()


def measured(
    family: Family,
    model: Any,
    entries: Sequence[dict[str, Any]],
    noise: Tensor,
    sigmas: Tensor,
    model_options: dict[str, Any],
    gradient: bool = True,
) -> Family:
    """The family for one run, whose taps know these processed entries at this size. Or an error naming the model."""
    if entries and gradient and family.no_gradient:
        raise refusal(family.name, f"{family.no_gradient}. The mode keep_layout needs none")
    if not family.is_measured or not entries:
        return family
    network, sigma = model.diffusion_model, sigmas[(len(sigmas) - 1) // 2].reshape(1).to(noise.device)
    knowledge = KNOWLEDGE.setdefault(network, Knowledge())
    entries = [{name: value for name, value in entry.items() if name not in BESIDE_THE_POINT} for entry in entries]
    try:
        if noise.ndim < 4 or (noise.shape[2:-2].numel() > 1 and not is_verified(network)):
            raise Unfit("this latent is video or sound, and not one picture")
        result = _located(family, model, entries, noise, sigma, model_options)
        if not is_verified(network):
            if gradient and not knowledge.gradient_is_sound:
                # The verdict is kept for the network, so no node's patches take part.
                bare = {"transformer_options": {"sample_sigmas": sigmas}}
                corner = entries[0] | {"area": _corner(sides_of(entries[0], noise, sigma), model)}
                check_gradient(model, _located(family, model, [corner], noise, sigma, bare), corner, noise, sigma, bare)
                knowledge.gradient_is_sound = True
            result = replace(result, note=f"{family.name} is new to CONFORM, and was guided by measuring it.")
    except Unfit as reason:
        cause = f"{family.no_gradient}, and {reason}" if family.no_gradient else str(reason)
        raise refusal(family.name, cause) from None
    except (RuntimeError, IndexError) as error:
        if isinstance(error, torch.OutOfMemoryError):
            raise
        raise refusal(family.name, f"it failed while being measured ({error})") from error
    return result


def _located(
    family: Family, model: Any, entries: Sequence[dict[str, Any]], noise: Tensor, sigma: Tensor, options: dict[str, Any]
) -> Family:
    network = model.diffusion_model
    hollow = Hollow(model, family.blocks(network), options, sigma)
    with hollow.hollowed():
        found = {e["uuid"]: (sides_of(e, noise, sigma), _layout(hollow, e, noise)) for e in entries}
    layouts = Layouts(network, hollow.forward, hollow.users, found)
    everywhere = [block for block in found[entries[0]["uuid"]][1] if all(block in it for _, it in found.values())]
    return with_taps(family, network, [TransformerTap(block, layouts) for block in everywhere])


def _layout(hollow: Hollow, entry: dict[str, Any], noise: Tensor) -> Layout:
    surveys, set_up = KNOWLEDGE[hollow.network].surveys, _set_up(hollow, entry)
    survey = surveys.get(set_up)
    hollow.last = survey.last if survey else None
    findings = find_layout(hollow, entry, noise)
    if survey is None:
        kinds: dict[Finding, nn.Module] = {}
        firsts = {block: kinds.setdefault(finding, block) for block, finding in findings.items()}
        *_, deepest = kinds.values()
        survey = surveys[set_up] = Survey(firsts, (deepest, hollow.runs[deepest]))
    return {block: findings[first].spot for block, first in survey.firsts.items() if first in findings}


def _set_up(hollow: Hollow, entry: dict[str, Any]) -> str:
    """What could lay two blocks out differently: the kinds of input, such as references, and the model's patches."""
    options = hollow.options["transformer_options"]
    patches = {kind: len(listed) for kind, listed in options.get("patches", {}).items() if listed}
    replaced = {kind: list(by_block) for kind, by_block in options.get("patches_replace", {}).items()}
    return repr((sorted(entry["model_conds"]), patches, replaced, getattr(hollow.forward, "__qualname__", "")))


def _corner(sides: tuple[int, ...], model: Any) -> tuple[int, ...]:
    """About a sixth of the picture and not square, in steps of 64 pixels, as an area of ComfyUI's."""
    height, width = sides
    step = max(1, 64 // model.latent_format.spacial_downscale_ratio)
    rows, columns = (min(side, step * max(1, side // (parts * step))) for side, parts in ((height, 2), (width, 3)))
    return rows, columns if columns != rows else min(width, columns + step), 0, 0
