"""Quicker forms of two stock pipeline steps, which give the same samples from the same random numbers."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from mmdet.datasets.transforms import PackDetInputs
from mmyolo.datasets.transforms import YOLOv5HSVRandomAug


def _is_colour_picture(image: Any) -> bool:
    return isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,)


class QuickHSVRandomAug(YOLOv5HSVRandomAug):
    """Looks all three channels up in one pass, without splitting and merging them."""

    def transform(self, results: dict) -> dict:
        if not _is_colour_picture(results["img"]):
            return super().transform(results)
        gains = np.random.uniform(-1, 1, 3) * [self.hue_delta, self.saturation_delta, self.value_delta] + 1
        table = np.arange(256.0)[:, None] * gains
        table[:, 0] %= 180  # OpenCV's hues
        hsv = cv2.cvtColor(results["img"], cv2.COLOR_BGR2HSV)
        cv2.LUT(hsv, table.clip(0, 255).astype(np.uint8)[None], hsv)
        results["img"] = cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR)
        return results


class QuickPackDetInputs(PackDetInputs):
    """Puts the channels first with OpenCV, which is several times quicker at that than PyTorch."""

    def transform(self, results: dict) -> dict:
        if not _is_colour_picture(results.get("img")) or "img" in self.meta_keys:
            return super().transform(results)
        planes = np.empty((3, *results["img"].shape[:2]), np.uint8)
        cv2.split(results["img"], list(planes))
        packed = super().transform({key: value for key, value in results.items() if key != "img"})
        return dict(inputs=torch.from_numpy(planes), **packed)


_QUICK_FORMS = {YOLOv5HSVRandomAug: QuickHSVRandomAug, PackDetInputs: QuickPackDetInputs}


def quicken(steps: Sequence[Any]) -> None:
    """Turn each of a pipeline's `steps` that has a quicker form into it. A user's subclass stays as it is."""
    for step in steps:
        if type(step) in _QUICK_FORMS:
            step.__class__ = _QUICK_FORMS[type(step)]
