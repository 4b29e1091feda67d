"""Small-object detection for drone imagery, as an MMYOLO add-on.

Importing this package registers all of its parts in MMYOLO's registries. It does not import PyTorch: the
parts load when a registry is first consulted, as MMYOLO's own do.
"""

from importlib import import_module
from typing import Any

from aerodet import compat
from aerodet.errors import AerodetError

__version__ = "0.3.0"
__all__ = ["AerodetError", "Detector", "Result", "count_objects", "load_config"]

_LAZY = {
    "Detector": "aerodet.inference.detector",
    "Result": "aerodet.inference.result",
    "count_objects": "aerodet.inference.result",
    "load_config": "aerodet.spec.config",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(_LAZY[name]), name)
    raise AttributeError(f"module 'aerodet' has no attribute {name!r}")


compat.install()
