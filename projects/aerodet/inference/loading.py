"""From a model's file to a runtime."""

from importlib.util import find_spec
from pathlib import Path

from aerodet.errors import AerodetError
from aerodet.inference.runtimes import OnnxRuntime, OpenVinoRuntime, Runtime


def is_exported(model: str | Path) -> bool:
    return Path(model).suffix.lower() in (".onnx", ".xml") or Path(model, "model.xml").is_file()


def load_runtime(
    model: str | Path, config: str | Path | None = None, device: str | None = None, half: bool = False
) -> Runtime:
    path = Path(model).expanduser()
    if not is_exported(path):
        if find_spec("torch") is None:
            raise AerodetError(f"{path}: a checkpoint needs PyTorch and OpenMMLab; use an export, or install them")
        from aerodet.inference.checkpoint_runtime import load_checkpoint

        return load_checkpoint(path, config, device, half)
    if half:
        raise AerodetError(f"{path}: half precision is for checkpoints; an export is made faster with --int8")
    if not path.exists():
        raise AerodetError(f"{path}: no such model file")
    if path.suffix.lower() == ".onnx":
        return OnnxRuntime(path, device)
    return OpenVinoRuntime(path / "model.xml" if path.is_dir() else path, device)
