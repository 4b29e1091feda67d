"""The points of a feature pyramid: cell centres, numbered level by level and row by row."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor


class Grid:
    def __init__(self, sizes: Sequence[Sequence[int]], strides: Sequence[float], device: torch.device) -> None:
        """`sizes` holds each level's height and width."""
        self.strides = torch.tensor(strides, dtype=torch.float32, device=device)
        self.heights, self.widths = torch.tensor([tuple(size) for size in sizes], device=device).unbind(1)
        counts = self.heights * self.widths
        self.starts = counts.cumsum(0) - counts

    @classmethod
    def from_priors(cls, priors: Tensor) -> "Grid":
        """Return the grid of the (P, 4) rows x, y, stride, stride from MMDetection's point generator."""
        strides, counts = priors[:, 2].unique_consecutive(return_counts=True)
        last = priors[counts.cumsum(0) - 1, :2].float()
        sizes = (last / strides[:, None]).ceil().long().flip(1)
        return cls(sizes.tolist(), strides.tolist(), priors.device)

    def locate(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (N, 2) pixel positions and (N, 1) strides of numbered points."""
        level = torch.bucketize(points, self.starts, right=True) - 1
        cell, width, stride = points - self.starts[level], self.widths[level], self.strides[level, None]
        return (torch.stack([cell % width, cell // width], dim=1) + 0.5) * stride, stride

    def _windows(self, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """First cell and extent, both (boxes, levels, 2) as x, y, of the points strictly inside each box."""
        cells = boxes[:, None] / self.strides[:, None] - 0.5
        first = (cells[..., :2].floor().long() + 1).clamp(min=0)
        end = torch.minimum(cells[..., 2:].ceil().long(), torch.stack([self.widths, self.heights], dim=1))
        return first, (end - first).clamp(min=0)

    def count_inside(self, boxes: Tensor) -> Tensor:
        extent = self._windows(boxes)[1]
        return (extent[..., 0] * extent[..., 1]).sum(-1)

    def points_inside(self, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """Return the indices of every box and point with the point strictly inside the box, in order."""
        first, extent = self._windows(boxes)
        corner = (self.starts + first[..., 1] * self.widths + first[..., 0]).flatten()
        counts = (extent[..., 0] * extent[..., 1]).flatten()
        window = torch.repeat_interleave(counts)
        step = torch.arange(len(window), device=boxes.device) - (counts.cumsum(0) - counts)[window]
        columns = extent[..., 0].flatten()[window]
        gap = (self.widths - extent[..., 0]).flatten()[window]
        return window // len(self.strides), corner[window] + step + step // columns * gap


grid_of = lru_cache(maxsize=32)(Grid)  # making one on a GPU would wait for the work before it
