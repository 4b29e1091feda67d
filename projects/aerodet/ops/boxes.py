"""Overlaps of paired boxes. Boxes are (..., 4) as x1, y1, x2, y2."""

import torch
from mmyolo.models.losses import bbox_overlaps
from torch import Tensor


def iou(first: Tensor, second: Tensor, eps: float = 1e-9) -> Tensor:
    """Return the intersection over union of each of the (..., 4) boxes `first` with its partner in `second`."""
    sides = torch.minimum(first[..., 2:], second[..., 2:]) - torch.maximum(first[..., :2], second[..., :2])
    width, height = sides.clamp(min=0).unbind(-1)
    intersection = width * height
    return intersection / (_area(first) + _area(second) - intersection + eps)


def ciou(pred: Tensor, target: Tensor) -> Tensor:
    """Return the complete IoU (Zheng et al., 2020) of each of the (..., 4) boxes `pred` with its `target`."""
    return bbox_overlaps(pred, target, iou_mode="ciou", bbox_format="xyxy")


def wasserstein_similarity(first: Tensor, second: Tensor, scale: float) -> Tensor:
    """Return the NWD (Wang et al., 2021) of each of the (..., 4) boxes `first` with its partner in `second`.

    It is exp(−‖Δ(centre, half sides)‖ / scale), and that norm is ‖Δcorners‖ / √2.
    """
    return torch.exp(-torch.linalg.vector_norm(first - second, dim=-1) / (scale * 2**0.5))


def scale_about_centre(boxes: Tensor, ratio: float) -> Tensor:
    """Return the (..., 4) `boxes` with their sides multiplied by `ratio`, and their centres where they were."""
    margin = (boxes[..., 2:] - boxes[..., :2]) * ((ratio - 1) / 2)
    return torch.cat([boxes[..., :2] - margin, boxes[..., 2:] + margin], dim=-1)


def _area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])
