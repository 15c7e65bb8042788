"""Switches off, for our own passes alone, the shortcuts that would hide a layer from the probe or from autograd."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import comfy.cli_args
from torch import nn

from .layers import Swap, swapped
from .probe import Probe

# These would skip layers, compile the probe's hooks, or run the pass in threads that do not record.
UNWANTED_OPTIONS = {"multigpu_clones", "context_handler"}
UNWANTED_WRAPPERS = {"easycache", "lazycache", "torch.compile"}
# Flux KV Cache fills up in the first pass that it sees, and ours stops halfway.
UNWANTED_PATCHES = ("KV_Attn_Input", "FluxKVCache.")


def pass_options(model_options: dict[str, Any], probe: Probe) -> dict[str, Any]:
    options = {name: value for name, value in model_options.items() if name not in UNWANTED_OPTIONS}
    inner = options.get("transformer_options", {})
    wrappers = {
        kind: {key: functions for key, functions in by_key.items() if key not in UNWANTED_WRAPPERS}
        for kind, by_key in inner.get("wrappers", {}).items()
    }
    patches = {kind: list(filter(is_wanted, listed)) for kind, listed in inner.get("patches", {}).items()}
    changes = {"wrappers": wrappers, "patches": patches, "optimized_attention_override": probe.attention}
    return options | {"transformer_options": inner | changes}


def is_wanted(patch: Any) -> bool:
    return not getattr(patch, "__qualname__", type(patch).__qualname__).startswith(UNWANTED_PATCHES)


def checkpoint_kernels(networks: Sequence[nn.Module]) -> list[Swap]:
    """Newer hosts let a checkpoint name an attention kernel for each layer, and those have no gradient."""
    choices = (module for network in networks for module in network.modules())
    return [(m, "function", None) for m in choices if type(m).__name__ == "ComfyAttention" and m.function is not None]


@contextmanager
def running_plainly(network: nn.Module, probe: Probe, kernels: Sequence[Swap]) -> Iterator[None]:
    def on_network(_network: nn.Module, _args: Any, kwargs: dict[str, Any]) -> None:
        if any(kwargs.get(name) is not None for name in ("view_grid", "token_keep")):
            raise ValueError(
                "CONFORM cannot read a picture whose tokens UltraTex has rearranged. Bypass one of the two."
            )
        # The host and other nodes write to the options until the network starts.
        options = kwargs["transformer_options"]
        options["optimized_attention_override"] = probe.attention
        options.pop("chunked_attention_override", None)
        # Weights fetched for blocks that never run would stay pinned.
        options["prefetch_dynamic_vbars"] = False

    with (
        # A recorded allocation plan would reuse the memory of saved activations.
        swapped([(comfy.cli_args.args, "disable_comfy_compiler", True), *kernels]),
        network.register_forward_pre_hook(on_network, with_kwargs=True),
        probe.listening(),
    ):
        yield
