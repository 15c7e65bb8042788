"""Packages that only tests and benchmarks use, each in a folder of its own so that ComfyUI's stay as they are."""

import tempfile
from pathlib import Path

from .environment import HOME, pip

NEWEST_FRONTEND = "comfyui-frontend-package==1.62.6"
COMFY_CLI = "comfy-cli==1.34.0"
MANAGER = "comfyui-manager==4.8"


def tool(requirement: str, *pip_options: str) -> Path:
    """The folder that holds `requirement`, to put on a subprocess's `PYTHONPATH`."""
    folder = HOME / "tools" / requirement.replace("==", "-")
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            staged = Path(scratch, "staged")
            pip(
                "install",
                "--quiet",
                "--no-compile",
                "--no-warn-conflicts",
                "--target",
                staged,
                *pip_options,
                requirement,
            )
            staged.rename(folder)
    return folder
