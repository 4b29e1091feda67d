"""A PyTorch model as a runtime."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from mmdet.structures import DetDataSample

from aerodet.accel.devices import has_fast_bfloat16
from aerodet.errors import AerodetError
from aerodet.inference.runtimes import CPU_PIXELS, GPU_PIXELS, Candidates
from aerodet.spec.model import ModelSpec


def normalise(model: Any, images: torch.Tensor) -> torch.Tensor:
    """(B, H, W, 3) uint8 BGR, as the model's data preprocessor would hand it on."""
    preprocessor, x = model.data_preprocessor, images.permute(0, 3, 1, 2).float()
    x = x[:, [2, 1, 0]] if preprocessor._channel_conversion else x
    return (x - preprocessor.mean) / preprocessor.std if preprocessor._enable_normalize else x


def blank_samples(count: int, shape: Sequence[int]) -> list[DetDataSample]:
    """What MMDetection's models want to know about images that are neither scaled nor padded."""
    shapes = dict.fromkeys(("img_shape", "ori_shape", "pad_shape", "batch_input_shape"), tuple(shape))
    return [DetDataSample(metainfo=dict(shapes, scale_factor=(1.0, 1.0))) for _ in range(count)]


def move_to(model: Any, device: str | None) -> torch.device:
    try:
        model.to(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    except (RuntimeError, AssertionError) as error:
        raise AerodetError(
            f"PyTorch cannot use the device {device!r}: {str(error).splitlines()[0][:120]}"
        ) from error
    return next(model.parameters()).device


class TorchRuntime:
    def __init__(self, model: Any, info: ModelSpec, half: bool = False) -> None:
        self.model, self.info, self.device = model, info, next(model.parameters()).device
        self.pixels_per_batch = CPU_PIXELS if self.device.type == "cpu" else GPU_PIXELS
        self.has_yolov8_head = hasattr(getattr(model, "bbox_head", None), "candidates")
        if half and not self.has_yolov8_head:  # others would decode their boxes in 16 bits
            raise AerodetError("half precision needs a model with a YOLOv8 head")
        self.half = half and (self.device.type == "cuda" or has_fast_bfloat16(self.device.type))

    @torch.inference_mode()
    def __call__(self, images: np.ndarray, conf: float) -> list[Candidates]:
        x = normalise(self.model, torch.from_numpy(images).to(self.device))
        if self.has_yolov8_head:
            with torch.autocast(self.device.type) if self.half else nullcontext():
                return self.model.bbox_head.candidates(self.model.extract_feat(x), conf)
        found = [
            sample.pred_instances.cpu() for sample in self.model.predict(x, blank_samples(len(x), x.shape[2:]))
        ]
        return [(each.bboxes.numpy(), _by_class(each.labels.numpy(), each.scores.numpy())) for each in found]


def _by_class(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return (labels[:, None] == np.arange(labels.max(initial=0) + 1)) * scores[:, None]
