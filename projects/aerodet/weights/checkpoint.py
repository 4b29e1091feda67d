"""The checkpoint format, specified in docs/checkpoints.md: tensors and plain data only."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from aerodet.compat.safe_load import safe_load
from aerodet.errors import AerodetError
from aerodet.files import atomic_write
from aerodet.weights import ultralytics_file
from aerodet.weights.meta import FORMAT_VERSION
from aerodet.weights.shipped import find_weights


def plain(value: Any) -> Any:
    """Return `value` in the types that `torch.load(weights_only=True)` accepts. Others become their names."""
    if isinstance(value, torch.Tensor):
        return value.detach().cpu()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(plain, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if value is None or type(value) in (bool, int, float, str):
        return value
    return getattr(value, "__name__", None) or str(value)


def write_checkpoint(path: Path, checkpoint: dict) -> None:
    """Save `checkpoint` as plain data, atomically, and so that it survives a power cut."""
    with atomic_write(path, durable=True) as file:
        torch.save(plain(checkpoint), file)


def read_checkpoint(path: str | Path) -> dict:
    """Return a file of ours, MMEngine's or Ultralytics', or a bare state dict, as `state_dict` and `meta`."""
    content = safe_load(find_weights(path))
    if ultralytics_file.is_ultralytics(content):
        content = ultralytics_file.convert(content, Path(path))
    checkpoint = content if isinstance(content, dict) and "state_dict" in content else {"state_dict": content}
    state, meta = checkpoint["state_dict"], checkpoint.setdefault("meta", {})
    if not isinstance(state, dict) or not state or not all(isinstance(t, torch.Tensor) for t in state.values()):
        raise AerodetError(f"{path}: holds no model weights")
    version = meta.get("format_version", FORMAT_VERSION) if isinstance(meta, dict) else None
    if version != FORMAT_VERSION:
        raise AerodetError(
            f"{path}: has format version {version}; this aerodet reads {FORMAT_VERSION}. Upgrade it."
        )
    checkpoint["state_dict"] = {name.removeprefix("module."): tensor for name, tensor in state.items()}
    return checkpoint


def class_names(checkpoint: dict) -> tuple[str, ...] | None:
    """Return the class names that a checkpoint stores, if it has any."""
    dataset_meta = checkpoint["meta"].get("dataset_meta")
    return tuple(dataset_meta["classes"]) if isinstance(dataset_meta, dict) and "classes" in dataset_meta else None


def require_fit(model: nn.Module, checkpoint: dict, path: str | Path) -> None:
    """Refuse a checkpoint whose tensors are not exactly the model's."""
    own, given = model.state_dict(), checkpoint["state_dict"]
    faults = {
        "missing": [name for name in own if name not in given and not name.endswith("num_batches_tracked")],
        "not in the model": [
            name for name in given if name not in own and not name.startswith("data_preprocessor.")
        ],
        "of another shape": [name for name in own if name in given and own[name].shape != given[name].shape],
    }
    if any(faults.values()):
        origin = checkpoint["meta"].get("config_name")
        found = "; ".join(
            f"{len(names)} tensors {fault}, such as {names[0]}" for fault, names in faults.items() if names
        )
        raise AerodetError(f"{path}: is a checkpoint of another model{f' ({origin})' if origin else ''}: {found}")
