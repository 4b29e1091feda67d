"""What runs a network. Only `torch_runtime` imports PyTorch."""

import os
from abc import ABC, abstractmethod
from collections import Counter
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from aerodet.errors import AerodetError
from aerodet.extras import require
from aerodet.ops.nms import Found, Selection
from aerodet.spec.model import METADATA_KEY, ModelSpec

Candidates = tuple[np.ndarray, np.ndarray]  # boxes (N, 4) and class scores (N, classes)


class Runtime(Protocol):
    info: ModelSpec
    pixels_per_batch: int

    def __call__(self, images: np.ndarray, conf: float) -> list[Candidates]:
        """For each of the (B, H, W, 3) BGR `images`, at least the points with a score above `conf`."""


class SelectingRuntime(ABC):
    """A runtime that suppresses boxes itself, where they are, rather than hand over every candidate."""

    @abstractmethod
    def select(self, images: np.ndarray, rules: Selection) -> list[Found]:
        """Return the detections in each of the (B, H, W, 3) BGR `images`, in its pixels."""


CPU_PIXELS, GPU_PIXELS = 640 * 640, 16 * 640 * 640  # a CPU is fastest while a batch fits its caches
_USES_BEFORE_OWN_BUILD, _MAX_OWN_BUILDS = 16, 4


class OnnxRuntime:
    def __init__(self, path: Path, device: str | None = None) -> None:
        ort = require("onnxruntime", "onnx")
        ort.disable_telemetry_events()
        device = device or os.environ.get("AERODET_DEVICE")
        kind, _, index = (device or "").partition(":")
        gpu = "CUDAExecutionProvider" in ort.get_available_providers() and kind != "cpu"
        if kind not in ("", "cpu") and not (gpu and kind == "cuda"):
            raise AerodetError(f"this ONNX Runtime cannot use the device {device!r}; CUDA needs onnxruntime-gpu")
        providers: list[tuple[str, dict]] = [("CPUExecutionProvider", {})]
        if gpu:  # by default, cuDNN would try every algorithm again for each new shape of frame
            settings = {"device_id": index or 0, "cudnn_conv_algo_search": "HEURISTIC"}
            providers.insert(0, ("CUDAExecutionProvider", settings))
        options = ort.SessionOptions()
        options.log_severity_level = 3
        options.add_session_config_entry("session.force_spinning_stop", "1")  # leave the cores to decoding
        try:
            self.session = ort.InferenceSession(str(path), options, providers)
        except Exception as error:
            raise AerodetError(f"{path}: not an ONNX model that this ONNX Runtime can load") from error
        self.info = ModelSpec.from_json(self.session.get_modelmeta().custom_metadata_map.get(METADATA_KEY), path)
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
        self.info = ModelSpec.from_json(stored, path)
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
