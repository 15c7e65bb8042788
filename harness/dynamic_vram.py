"""Dynamic VRAM, which is how ComfyUI holds weights on an NVIDIA card unless told otherwise."""

import importlib
import os
import sys
from typing import Any

FLAG = "--dynamic-vram"


def hook_allocator() -> None:
    """As main.py does, and like it before PyTorch is imported."""
    sys.path.insert(0, os.environ["COMFYUI_PATH"])
    importlib.import_module("comfy_aimdo.control").init()
    importlib.import_module("cuda_malloc")


def with_dynamic_vram(patcher: Any) -> Any:
    import comfy.memory_management
    import comfy.model_management
    import comfy.model_patcher
    import comfy_aimdo.control

    if not comfy.memory_management.aimdo_enabled:
        assert comfy_aimdo.control.init_devices([(patcher.load_device.index, 0)]), "dynamic VRAM does not start here"
        comfy.memory_management.aimdo_enabled = True
    model = patcher.model.to(patcher.offload_device)
    comfy.model_management.soft_empty_cache()
    return comfy.model_patcher.ModelPatcherDynamic(model, patcher.load_device, patcher.offload_device)
