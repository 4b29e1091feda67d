"""Normalising images on a CPU by looking each pixel up, which gives the same values several times sooner."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from mmyolo.models.data_preprocessors import YOLOv5DetDataPreprocessor
from torch import Tensor


def can_look_up(preprocessor: Any) -> bool:
    """Return whether `looked_up` can stand in for one of OpenMMLab's data preprocessors."""
    return preprocessor._enable_normalize and preprocessor.mean.is_cpu and preprocessor.mean.dtype == torch.float32


def looked_up(preprocessor: Any, images: Sequence[np.ndarray]) -> Tensor:
    """Return the (H, W, 3) uint8 BGR `images`, normalised, as a channels-last (B, 3, H, W)."""
    values = torch.arange(256).expand(3, 1, 256)
    table = ((values - preprocessor.mean) / preprocessor.std).permute(1, 2, 0).contiguous().numpy()
    batch = torch.empty(len(images), *images[0].shape)
    for image, target in zip(images, batch.numpy()):
        if preprocessor._channel_conversion:
            image = cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
        cv2.LUT(image, table, target)
    return batch.permute(0, 3, 1, 2)


class QuickPreprocessor(YOLOv5DetDataPreprocessor):
    """The same results. `AerodetDetector` turns MMYOLO's preprocessor into it."""

    def _is_plain(self, data: dict) -> bool:
        """Whether a training batch has only 8-bit colour images and boxes, with nothing more to do to them."""
        images, samples = data["inputs"], data["data_samples"]
        if not isinstance(samples, dict) or set(samples) != {"bboxes_labels"} or self.batch_augments is not None:
            return False
        return images.is_cpu and images.dtype == torch.uint8 and images.shape[1] == 3

    def forward(self, data: dict, training: bool = False) -> dict:
        if not (training and can_look_up(self) and self._is_plain(data)):
            return super().forward(data, training)
        inputs = looked_up(self, [cv2.merge(list(planes)) for planes in data["inputs"].numpy()])
        metas = [dict(batch_input_shape=inputs.shape[2:])] * len(inputs)
        return dict(inputs=inputs, data_samples=dict(data["data_samples"], img_metas=metas))
