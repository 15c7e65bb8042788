"""Tells the host's own layers from other packs', whose weights may have no gradient."""

from torch import nn


def is_linear_map(layer: nn.Module) -> bool:
    if isinstance(layer, nn.Conv2d):
        return layer.padding_mode == "zeros"  # seamless-tiling packs pad in circles; autograd handles those
    return hasattr(layer, "in_features") and hasattr(layer, "out_features")


def is_gguf(layer: nn.Module) -> bool:
    """Whether it is one of ComfyUI-GGUF's layers, which may or may not be quantised."""
    return hasattr(type(layer), "is_ggml_quantized") and hasattr(type(layer), "cast_bias_weight")


def why_no_gradient(network: nn.Module) -> str | None:
    """None if the network's weights have a gradient. Otherwise a clause that names their format.

    Another pack's weight format has its own way to a weight, and perhaps only a kernel that runs forward.
    """
    for layer in network.modules():
        source = type(layer).__module__
        if source.partition(".")[0] == "nunchaku":
            return "Nunchaku's weights have no gradient"
        if not source.startswith(("comfy.", "torch.nn.")) and is_linear_map(layer) and not is_gguf(layer):
            return f"another pack's {type(layer).__qualname__} layers have no known gradient"
    return None
