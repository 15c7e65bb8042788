"""Switches off, for our own passes alone, the shortcuts that would hide a layer from the probe or from autograd."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import comfy.cli_args
import torch
from torch import nn

from ..families.listener import Listener
from ..patches import FORWARDS, is_nag, name_of
from ..swapping import Swap, swapped

# These would run the pass in windows, or in threads that do not record.
UNWANTED_OPTIONS = {"multigpu_clones", "context_handler"}
# A cache would skip layers, and take our pass, which stops halfway, for a step. A compiler would bake our hooks in.
# A reference ControlNet runs its own picture first, which we would read in place of ours.
UNWANTED_NAMES = re.compile(r"cache|refcn|KV_Attn_Input|torch\.compile", re.IGNORECASE)


def is_wanted(patch: Any) -> bool:
    return not UNWANTED_NAMES.search(name_of(patch))


def without_shortcuts(model_options: dict[str, Any]) -> dict[str, Any]:
    options = {name: value for name, value in model_options.items() if name not in UNWANTED_OPTIONS}
    if not is_wanted(options.get("model_function_wrapper")):
        del options["model_function_wrapper"]
    inner = options.get("transformer_options", {})
    changes = {
        "wrappers": {
            kind: {
                key: list(filter(is_wanted, listed))
                for key, listed in by_key.items()
                if not UNWANTED_NAMES.search(key or "")
            }
            for kind, by_key in inner.get("wrappers", {}).items()
        },
        "patches": {kind: list(filter(is_wanted, listed)) for kind, listed in inner.get("patches", {}).items()},
        "qwen_image21_cache": {"device": "off"},
    }
    return options | {"transformer_options": inner | changes}


def pass_options(model_options: dict[str, Any], listener: Listener) -> dict[str, Any]:
    options = without_shortcuts(model_options)
    options["transformer_options"]["optimized_attention_override"] = listener.attention
    return options


def stock_forwards(network: nn.Module) -> list[Swap]:
    """In place of a cache's, and of NAG's, which runs the negative prompt through the same layers."""
    patched = {name: vars(network)[name] for name in FORWARDS if name in vars(network) and hasattr(type(network), name)}
    unwanted = (name for name, forward in patched.items() if is_nag(forward) or not is_wanted(forward))
    return [(network, name, getattr(type(network), name).__get__(network)) for name in unwanted]


def checkpoint_kernels(networks: Sequence[nn.Module]) -> list[Swap]:
    """Newer hosts let a checkpoint name an attention kernel for each layer, and those have no gradient."""
    choices = (module for network in networks for module in network.modules())
    return [(m, "function", None) for m in choices if type(m).__name__ == "ComfyAttention" and m.function is not None]


@contextmanager
def running_plainly(network: nn.Module, listener: Listener, kernels: Sequence[Swap]) -> Iterator[None]:
    needs_gradient = torch.is_grad_enabled() and not torch.is_inference_mode_enabled()

    def on_network(_network: nn.Module, _args: Any, kwargs: dict[str, Any]) -> None:
        if any(kwargs.get(name) is not None for name in ("view_grid", "token_keep")):
            raise ValueError(
                "CONFORM cannot read a picture whose tokens UltraTex has rearranged. Bypass one of the two."
            )
        if needs_gradient and not torch.is_grad_enabled():
            raise RuntimeError(
                "CONFORM: a model patch runs the model without gradients. Bypass that node, or use keep_layout mode."
            )
        # The host and other nodes write to the options until the network starts.
        options = kwargs["transformer_options"]
        options["optimized_attention_override"] = listener.attention
        options.pop("chunked_attention_override", None)
        # Weights fetched for blocks that never run would stay pinned.
        options["prefetch_dynamic_vbars"] = False

    with (
        # A recorded allocation plan would reuse the memory of saved activations.
        swapped([(comfy.cli_args.args, "disable_comfy_compiler", True), *kernels, *stock_forwards(network)]),
        network.register_forward_pre_hook(on_network, with_kwargs=True),
        listener.listening(),
    ):
        yield
