"""Tells what other nodes have put on a model, and which packs they come from."""

import inspect
import re
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from comfy.patcher_extension import WrappersMP
from torch import nn

AROUND_PASSES = (
    WrappersMP.OUTER_SAMPLE,
    WrappersMP.PREPARE_SAMPLING,
    WrappersMP.SAMPLER_SAMPLE,
    WrappersMP.PREDICT_NOISE,
)
FORWARDS = ("forward", "_forward", "forward_orig")


def definition_of(patch: Any) -> Any:
    """The function or class behind a method, a partial or a callable object."""
    while isinstance(patch, partial) or inspect.ismethod(patch):
        patch = patch.func if isinstance(patch, partial) else patch.__func__
    return patch if inspect.isroutine(patch) else type(patch)


def name_of(patch: Any) -> str:
    return definition_of(patch).__qualname__


def file_of(patch: Any) -> Path:
    try:
        return Path(inspect.getfile(definition_of(patch)))
    except (TypeError, OSError):  # built in
        return Path()


def runs_in_tiles(model_options: dict[str, Any]) -> bool:
    wrapper = model_options.get("model_function_wrapper")
    return bool(re.search(r"til(ed?|ing)", f"{file_of(wrapper).stem} {name_of(wrapper)}", re.IGNORECASE))


def pack_of(patch: Any) -> str:
    """The folder in custom_nodes that defines it. For the host's own patches it is empty."""
    return dict(pairwise(file_of(patch).parts)).get("custom_nodes", "")


def leaves_of(value: Any) -> Iterator[Any]:
    """What nested options hold."""
    if isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from leaves_of(item)
    else:
        yield value


def patches_on(network: nn.Module, model_options: dict[str, Any]) -> list[Any]:
    """What has been added inside a pass. What is done to its result, as in CFG, never meets ours."""
    inner = model_options.get("transformer_options", {})
    wrappers = [found for kind, found in inner.get("wrappers", {}).items() if kind not in AROUND_PASSES]
    options = [model_options.get("model_function_wrapper"), inner | {"wrappers": wrappers}]
    patches = list(filter(callable, leaves_of(options)))
    for attributes in map(vars, network.modules()):
        patches += [attributes[name] for name in FORWARDS if name in attributes]
        patches += [*attributes["_forward_pre_hooks"].values(), *attributes["_forward_hooks"].values()]
    return patches


def packs_patching(network: nn.Module, model_options: dict[str, Any]) -> list[str]:
    kinds = {type(module): module for module in network.modules()}
    definitions = {definition_of(patch): patch for patch in [*kinds.values(), *patches_on(network, model_options)]}
    return sorted(set(map(pack_of, definitions.values())) - {""})


def is_nag(forward: Any) -> bool:
    return name_of(forward).startswith("NAG")


def remove_nag(network: nn.Module) -> None:
    """ComfyUI-NAG replaces the layers' methods for one run, and does not put them back after an error."""
    for module in network.modules():
        for name in FORWARDS:
            if is_nag(vars(module).get(name)):
                delattr(module, name)
