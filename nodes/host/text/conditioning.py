"""How a prompt's scene travels inside its conditioning: as positions along the token axis."""

from collections.abc import Mapping
from typing import Any

from ....conform_core.scene import Scene

SCENE_KEY = "conform_scene"


def scene_of(options: Mapping[str, Any]) -> Scene[int]:
    """Of one conditioning entry. Without Token Groups, it is empty."""
    return options.get(SCENE_KEY, Scene())
