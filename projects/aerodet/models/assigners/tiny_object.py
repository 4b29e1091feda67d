"""Task-aligned assignment that still works at a few pixels."""

from typing import Any

import torch
from mmyolo.registry import TASK_UTILS
from torch import Tensor

from aerodet.models.assigners.task_aligned import SparseTaskAlignedAssigner
from aerodet.ops.boxes import wasserstein_similarity
from aerodet.ops.grid import Grid


@TASK_UTILS.register_module()
class TinyObjectAssigner(SparseTaskAlignedAssigner):
    """Gives points to boxes that fall between them, and a similarity that one pixel's shift does not erase.

    Args:
        min_reach: A box claims points as if its sides were at least this many of the finest strides.
        nwd_scale: Overlap is the larger of CIoU and the normalised Wasserstein similarity at this many pixels.
            0 leaves CIoU alone.
    """

    def __init__(self, min_reach: float = 1.25, nwd_scale: float = 6.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.min_reach, self.nwd_scale = min_reach, nwd_scale

    def overlap(self, pred_boxes: Tensor, truth_boxes: Tensor) -> Tensor:
        overlap = super().overlap(pred_boxes, truth_boxes)
        if not self.nwd_scale:
            return overlap
        return torch.maximum(overlap, wasserstein_similarity(pred_boxes, truth_boxes, self.nwd_scale))

    def reach(self, truth_boxes: Tensor, grid: Grid) -> Tensor:
        low, high = truth_boxes[:, :2], truth_boxes[:, 2:]
        margin = (self.min_reach * grid.strides[0] - (high - low)).clamp(min=0) / 2
        return torch.cat([low - margin, high + margin], dim=1)
