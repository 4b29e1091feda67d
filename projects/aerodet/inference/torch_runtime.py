"""A PyTorch model as a runtime."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from mmdet.models.detectors import SingleStageDetector
from mmdet.structures import DetDataSample
from mmyolo.models.dense_heads import YOLOv8Head

from aerodet.accel.devices import has_fast_bfloat16, pick_device
from aerodet.accel.normalising import QuickPreprocessor, can_look_up, looked_up
from aerodet.accel.stock import inherits
from aerodet.allocator import expect_large_blocks
from aerodet.errors import AerodetError
from aerodet.inference.runtimes import CPU_PIXELS, GPU_PIXELS, Candidates, SelectingRuntime
from aerodet.models import SparseYOLOv8Head
from aerodet.models.heads.points import own_postprocessing, points_above
from aerodet.ops.batch_nms import Points, select_batch
from aerodet.ops.nms import Found, Selection, select
from aerodet.spec.model import ModelSpec


def own_preprocessing(model: Any) -> str | None:
    """Return the name of the `forward` of the model's data preprocessor, if that is not one of OpenMMLab's."""
    kind = type(model.data_preprocessor)
    is_openmmlab = kind.forward.__module__.partition(".")[0] in ("mmengine", "mmdet", "mmyolo")
    return None if is_openmmlab or kind is QuickPreprocessor else f"{kind.__name__}.forward"


def normalise(model: Any, images: torch.Tensor) -> torch.Tensor:
    """Return the (B, H, W, 3) uint8 BGR `images` as the model's data preprocessor would hand them on."""
    if own_preprocessing(model):
        batch = dict(
            inputs=list(images.permute(0, 3, 1, 2)), data_samples=blank_samples(len(images), images.shape[1:3])
        )
        return model.data_preprocessor(batch, False)["inputs"]
    # The cast comes first, since TensorRT takes a uint8 input into nothing else.
    preprocessor, x = model.data_preprocessor, images.float().permute(0, 3, 1, 2)
    x = x.index_select(1, torch.arange(2, -1, -1, device=x.device)) if preprocessor._channel_conversion else x
    return (x - preprocessor.mean) / preprocessor.std if preprocessor._enable_normalize else x


def blank_samples(count: int, shape: Sequence[int]) -> list[DetDataSample]:
    """Return what MMDetection's models want to know about images that are neither scaled nor padded."""
    shapes = dict.fromkeys(("img_shape", "ori_shape", "pad_shape", "batch_input_shape"), tuple(shape))
    return [DetDataSample(metainfo=dict(shapes, scale_factor=(1.0, 1.0))) for _ in range(count)]


def move_to(model: Any, device: str | None) -> torch.device:
    """Move `model` to the device of that name, or to the default one, and return the device."""
    model.to(pick_device(device))
    return next(model.parameters()).device


def own_prediction(model: Any) -> str | None:
    """Return the name of what makes a model's detections other than plain NMS over a YOLOv8 head's points."""
    head = getattr(model, "bbox_head", None)
    if not isinstance(head, YOLOv8Head):
        return type(model if head is None else head).__name__
    if not inherits(model, "predict", SingleStageDetector):
        return f"{type(model).__name__}.predict"
    if not inherits(head, "predict", YOLOv8Head, SparseYOLOv8Head):
        return f"{type(head).__name__}.predict"
    return own_postprocessing(head)


class TorchRuntime(SelectingRuntime):
    """Runs `model`, which is in evaluation mode, where it lies. `half` asks for 16 bits where they are faster."""

    def __init__(self, model: Any, info: ModelSpec, half: bool = False) -> None:
        self.model, self.info, self.device = model, info, next(model.parameters()).device
        self.pixels_per_batch = CPU_PIXELS if self.device.type == "cpu" else GPU_PIXELS
        self.has_yolov8_head = isinstance(getattr(model, "bbox_head", None), YOLOv8Head)
        if half and (own := own_prediction(model)):
            raise AerodetError(f"half precision needs a plain YOLOv8 head: {own} would decode boxes in 16 bits")
        self.half = half and (self.device.type == "cuda" or has_fast_bfloat16(self.device.type))
        expect_large_blocks()

    def _input(self, images: np.ndarray) -> torch.Tensor:
        if not own_preprocessing(self.model) and can_look_up(self.model.data_preprocessor):
            return looked_up(self.model.data_preprocessor, list(images))
        return normalise(self.model, torch.from_numpy(images).to(self.device))

    def _points(self, images: np.ndarray, conf: float) -> Points:
        x = self._input(images)
        with torch.autocast(self.device.type) if self.half else nullcontext():
            return points_above(self.model.bbox_head, self.model.extract_feat(x), conf)

    @torch.inference_mode()
    def __call__(self, images: np.ndarray, conf: float) -> list[Candidates]:
        if not own_prediction(self.model):
            return self._points(images, conf).by_image(len(images))
        x = self._input(images)
        found = [
            sample.pred_instances.cpu() for sample in self.model.predict(x, blank_samples(len(x), x.shape[2:]))
        ]
        return [(each.bboxes.numpy(), _by_class(each.labels.numpy(), each.scores.numpy())) for each in found]

    @torch.inference_mode()
    def select(self, images: np.ndarray, rules: Selection) -> list[Found]:
        if not own_prediction(self.model):
            return select_batch(self._points(images, rules.conf), len(images), rules)
        if rules.iou == self.info.iou:  # the model has applied this threshold in its own way, as soft NMS does
            rules = rules._replace(iou=1.0)
        return [select(boxes, scores, rules) for boxes, scores in self(images, rules.conf)]


def _by_class(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return (labels[:, None] == np.arange(labels.max(initial=0) + 1)) * scores[:, None]
