"""Imports ComfyUI, and the pack as `comfyui_conform`, into this process."""

import importlib.util
import logging
import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = "comfyui_conform"


def import_host() -> None:
    """Make `comfy` and `comfyui_conform` importable, from the ComfyUI that `COMFYUI_PATH` names."""
    if PACKAGE in sys.modules:
        return
    # First on the path, since both ComfyUI and the pack have a module called `nodes`.
    sys.path.insert(0, os.environ["COMFYUI_PATH"])
    # As main.py does: older hosts later put a folder on the path whose utils.py would hide this package.
    importlib.import_module("utils")
    from comfy.cli_args import args

    args.cpu = not has_accelerator()
    args.use_pytorch_cross_attention = True
    logging.getLogger().setLevel(logging.WARNING)

    spec = importlib.util.spec_from_file_location(PACKAGE, ROOT / "__init__.py")
    assert spec and spec.loader
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[PACKAGE])


def has_accelerator() -> bool:
    import torch

    return torch.accelerator.is_available()
