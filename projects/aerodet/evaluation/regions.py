"""The VisDrone toolkit's test of whether a box lies in the ignored regions."""

from collections.abc import Sequence

import numpy as np

from aerodet.datasets.records import Kind, Record
from aerodet.evaluation.tables import Boxes


def _whole_pixels(boxes: np.ndarray) -> np.ndarray:
    return np.maximum(np.floor(boxes + 0.5), 1)


def _covered_share(boxes: np.ndarray, regions: np.ndarray, size: np.ndarray) -> np.ndarray:
    """The toolkit paints a mask of the image. The regions' edges cut it into a few cells that serve as well."""
    regions = _whole_pixels(regions)
    starts, ends = regions[:, :2] - 1, np.minimum(regions[:, :2] + regions[:, 2:], size)
    boxes = _whole_pixels(boxes)
    corner = np.minimum(boxes[:, :2], size)
    within, lengths = [], []
    for axis in (0, 1):
        edges = np.unique([starts[:, axis], ends[:, axis]])
        within.append((starts[:, axis, None] <= edges[:-1]) & (edges[1:] <= ends[:, axis, None]))
        low = corner[:, axis, None]
        lengths.append(
            (np.minimum(low + boxes[:, 2 + axis, None], edges[1:]) - np.maximum(low, edges[:-1])).clip(0)
        )
    covered = (within[0].T @ within[1]).astype(float)
    return ((lengths[0] @ covered) * lengths[1]).sum(1) / (boxes[:, 2] * boxes[:, 3])


def outside_regions(table: Boxes, records: Sequence[Record]) -> np.ndarray:
    """Return which rows have less than half of their pixels in their image's ignored regions."""
    keep = np.ones(len(table), bool)
    bounds = np.searchsorted(table.images, np.arange(len(records) + 1))
    for record, start, end in zip(records, bounds, bounds[1:]):
        regions = record.boxes[record.kinds == Kind.REGION]
        if len(regions) and end > start:
            size = np.array([record.width, record.height])
            keep[start:end] = _covered_share(table.boxes[start:end], regions, size) < 0.5
    return keep
