"""From a model's file, and perhaps a config and options, to its description and its runtime."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from aerodet.errors import AerodetError
from aerodet.inference.merged import with_merged_classes
from aerodet.inference.runtimes import OnnxRuntime, OpenVinoRuntime, Runtime
from aerodet.inference.trained_model import TrainedModel
from aerodet.spec.config import Draft, read_config_or_module
from aerodet.spec.merge import Merge
from aerodet.spec.model import ModelSpec
from aerodet.spec.trained import meta_of, trained_config
from aerodet.weights.shipped import find_weights


def is_exported(model: str | Path) -> bool:
    """Return whether `model` names what `aerodet export` writes, rather than a checkpoint."""
    return Path(model).suffix.lower() in (".onnx", ".xml") or Path(model, "model.xml").is_file()


def _open_export(
    path: Path, named: Draft | None, options: dict[str, Any], with_data: bool, device: str | None, half: bool
) -> TrainedModel:
    if half:
        raise AerodetError(f"{path}: half precision is for checkpoints; an export is made faster with --int8")
    if not path.exists():
        raise AerodetError(f"{path}: no such model file")
    for key in options:
        if key.startswith(("model_scale", "deform_backend", "model.")) and not key.startswith("model.test_cfg"):
            raise AerodetError(f"{path}: an export's network is fixed, so nothing reads the option {key}")
    if path.suffix.lower() == ".onnx":
        runtime: Runtime = OnnxRuntime(path, device)
    else:
        runtime = OpenVinoRuntime(path / "model.xml" if path.is_dir() else path, device)
    stored = runtime.info
    done = trained_config(meta_of(stored), path, named, options, with_data)
    runtime.info = ModelSpec.of_config(done.cfg, stored.classes, meta_of(stored))
    return TrainedModel(path, named, done.cfg, runtime.info, done.notes, lambda: runtime)


def open_model(
    model: str | Path,
    config: str | Path | None = None,
    options: dict[str, Any] | None = None,
    with_data: bool = False,
    device: str | None = None,
    half: bool = False,
    merge: Merge | None = None,
) -> TrainedModel:
    """Return the description of a checkpoint or an export.

    Args:
        config: A config to run it by, or a module or file that defines its parts.
        options: Settings, or other config keys with dots.
        with_data: Fit its config to the data that is to be scored.
        merge: New classes, each with the model's own that it joins.
    """
    path, named = find_weights(model), read_config_or_module(config) if config else None
    if is_exported(path):
        opened = _open_export(path, named, options or {}, with_data, device, half)
    elif find_spec("torch") is None:
        raise AerodetError(f"{path}: a checkpoint needs PyTorch and OpenMMLab; use an export, or install them")
    else:
        from aerodet.inference.checkpoint_runtime import open_checkpoint

        opened = open_checkpoint(path, named, options or {}, with_data, device, half)
    return with_merged_classes(opened, merge) if merge else opened


def load_runtime(
    model: str | Path,
    config: str | Path | None = None,
    device: str | None = None,
    half: bool = False,
    merge: Merge | None = None,
) -> Runtime:
    """Return the runtime of a checkpoint or an export, for plain images. The arguments are `open_model`'s."""
    return open_model(model, config, device=device, half=half, merge=merge).load_for_images()
