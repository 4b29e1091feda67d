"""Optional libraries."""

import os
import sys
from importlib import import_module
from typing import Any

from aerodet.errors import AerodetError


def silence_telemetry() -> None:
    """By default, OpenVINO, ONNX Runtime and Hugging Face's client report their use to their makers."""
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


def require(module: str, extra: str) -> Any:
    """Import and return `module`. If it is missing, the error names the `extra` that installs it."""
    silence_telemetry()
    try:
        return import_module(module)
    except ImportError as error:
        raise AerodetError(
            f"{module} is not installed: run `pip install {module}`, or `pip install '.[{extra}]'` in the checkout"
        ) from error
