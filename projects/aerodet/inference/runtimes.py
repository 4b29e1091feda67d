"""What runs a network. Only `torch_runtime` imports PyTorch."""

from collections import Counter
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from aerodet.errors import AerodetError
from aerodet.extras import require
from aerodet.inference.info import METADATA_KEY, ModelInfo

Candidates = tuple[np.ndarray, np.ndarray]  # boxes (N, 4) and class scores (N, classes)


class Runtime(Protocol):
    info: ModelInfo
    pixels_per_batch: int

    def __call__(self, images: np.ndarray, conf: float) -> list[Candidates]:
        """For each of the (B, H, W, 3) BGR `images`, at least the points with a score above `conf`."""


CPU_PIXELS, GPU_PIXELS = 640 * 640, 16 * 640 * 640  # a CPU is fastest while a batch fits its caches
_USES_BEFORE_OWN_BUILD, _MAX_OWN_BUILDS = 16, 4


class OnnxRuntime:
    def __init__(self, path: Path, device: str | None = None) -> None:
        ort = require("onnxruntime", "onnx")
        ort.disable_telemetry_events()
        kind, _, index = (device or "").partition(":")
        gpu = "CUDAExecutionProvider" in ort.get_available_providers() and kind != "cpu"
        if kind not in ("", "cpu") and not (gpu and kind == "cuda"):
            raise AerodetError(f"this ONNX Runtime cannot use the device {device!r}; CUDA needs onnxruntime-gpu")
        providers = [("CUDAExecutionProvider", {"device_id": index or 0})] * gpu + [("CPUExecutionProvider", {})]
        options = ort.SessionOptions()
        options.log_severity_level = 3
        options.add_session_config_entry("session.force_spinning_stop", "1")  # leave the cores to decoding
        try:
            self.session = ort.InferenceSession(str(path), options, providers)
        except Exception as error:
            raise AerodetError(f"{path}: not an ONNX model that this ONNX Runtime can load") from error
        self.info = ModelInfo.from_json(self.session.get_modelmeta().custom_metadata_map.get(METADATA_KEY), path)
        self.pixels_per_batch = GPU_PIXELS if gpu else CPU_PIXELS

    def __call__(self, images: np.ndarray, conf: float) -> list[Candidates]:
        return list(zip(*self.session.run(None, {"images": images})))


class OpenVinoRuntime:
    pixels_per_batch = CPU_PIXELS

    def __init__(self, path: Path, device: str | None = None) -> None:
        self.core = require("openvino", "openvino").Core()
        self.device = (device or "CPU").upper()
        if self.device.partition(".")[0] not in {name.partition(".")[0] for name in self.core.available_devices}:
            raise AerodetError(f"OpenVINO has no device {device!r}, only {', '.join(self.core.available_devices)}")
        try:
            model = self.core.read_model(path)
        except RuntimeError as error:
            raise AerodetError(f"{path}: not an OpenVINO model, or its .bin file is not beside it") from error
        stored = model.get_rt_info(METADATA_KEY).astype(str) if model.has_rt_info(METADATA_KEY) else None
        self.info = ModelInfo.from_json(stored, path)
        self.graph, self.for_any_shape = model, self._compile(model)
        self.uses: Counter = Counter()
        self.for_shape: dict[tuple[int, ...], Any] = {}

    def _compile(self, graph: Any) -> Any:
        # Left to itself, OpenVINO computes in bfloat16 where it can, which moves boxes by whole pixels.
        return self.core.compile_model(graph, self.device, {"INFERENCE_PRECISION_HINT": "f32"})

    def __call__(self, images: np.ndarray, conf: float) -> list[Candidates]:
        """A shape that keeps coming gets a build of its own, which is a quarter faster."""
        self.uses[images.shape] += 1
        if self.uses[images.shape] == _USES_BEFORE_OWN_BUILD and len(self.for_shape) < _MAX_OWN_BUILDS:
            graph = self.graph.clone()
            graph.reshape(list(images.shape))
            self.for_shape[images.shape] = self._compile(graph)
        return list(zip(*self.for_shape.get(images.shape, self.for_any_shape)(images).to_tuple()))


def is_exported(model: str | Path) -> bool:
    return Path(model).suffix.lower() in (".onnx", ".xml") or Path(model, "model.xml").is_file()


def load_runtime(
    model: str | Path, config: str | Path | None = None, device: str | None = None, half: bool = False
) -> Runtime:
    path = Path(model).expanduser()
    if not is_exported(path):
        if find_spec("torch") is None:
            raise AerodetError(f"{path}: a checkpoint needs PyTorch and OpenMMLab; use an export, or install them")
        from aerodet.inference.torch_runtime import load_checkpoint

        return load_checkpoint(path, config, device, half)
    if half:
        raise AerodetError(f"{path}: half precision is for checkpoints; an export is made faster with --int8")
    if not path.exists():
        raise AerodetError(f"{path}: no such model file")
    if path.suffix.lower() == ".onnx":
        return OnnxRuntime(path, device)
    return OpenVinoRuntime(path / "model.xml" if path.is_dir() else path, device)
