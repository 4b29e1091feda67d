"""`torch.load(weights_only=True)` for files that also hold other libraries' objects.

MMEngine's checkpoints hold log buffers, and Ultralytics' hold whole modules. Every class or function that
such a file names is replaced by `Inert`, so nothing that the file names is imported or called.
"""

import pickle
from pathlib import Path
from typing import Any

import torch

from aerodet.errors import AerodetError


class Inert:
    """Takes any arguments and keeps the pickled attributes."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):
            vars(self).update(state)


def _load_foreign(path: Path) -> Any:
    if torch.__version__ < "2.6":  # a TorchVersion, which compares as a version
        raise AerodetError(f"{path}: holds more than tensors and plain data; opening it safely needs PyTorch 2.6+")
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    with torch.serialization.safe_globals([(Inert, name) for name in names]):
        return torch.load(path, map_location="cpu", weights_only=True)


def safe_load(path: Path) -> Any:
    """Return the content of a `torch.save` file, on the CPU, without running any code that it names."""
    if not path.is_file():
        raise AerodetError(f"{path}: no such checkpoint file")
    try:
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:
            return _load_foreign(path)
    except (AerodetError, PermissionError):
        raise
    except pickle.UnpicklingError as error:
        raise AerodetError(
            f"{path}: refused: it is damaged, or loading it would run code from the file"
        ) from error
    except Exception as error:  # a damaged archive fails in many ways
        raise AerodetError(f"{path}: not a PyTorch checkpoint, or cut short") from error
