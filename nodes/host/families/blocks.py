"""Finds a network's blocks and linear layers from how it is put together, whatever they are called."""

from collections.abc import Iterator
from statistics import multimode
from typing import Any

from torch import nn

LISTS = nn.ModuleList | nn.ModuleDict | nn.Sequential


def linear_layers(module: nn.Module) -> list[Any]:
    return [layer for layer in module.modules() if hasattr(layer, "in_features") and hasattr(layer, "out_features")]


def blocks_of(network: nn.Module) -> list[nn.Module]:
    """The outermost members of lists that are more than a small perceptron, in the order of their definition."""
    return list(_blocks_in(network))


def width_of(block: nn.Module) -> int:
    return min(multimode(layer.in_features for layer in linear_layers(block)))


def _blocks_in(module: nn.Module) -> Iterator[nn.Module]:
    for child in module.children():
        if isinstance(module, LISTS) and not isinstance(child, LISTS) and _is_block(child):
            yield child
        else:
            yield from _blocks_in(child)


def _is_block(module: nn.Module) -> bool:
    has_norm = any("Norm" in type(part).__name__ for part in module.modules())
    return len(linear_layers(module)) + has_norm >= 3
