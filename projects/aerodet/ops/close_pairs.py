"""The pairs of boxes that overlap strongly, found without trying every pair."""

import numpy as np


def close_pairs(boxes: np.ndarray, groups: np.ndarray, iou: float) -> tuple[np.ndarray, np.ndarray]:
    """Find each pair of boxes of one group whose IoU is at least `iou`, once.

    Only a box that starts within the first (1 - iou) of another's width can overlap it so much. So the boxes are
    sorted by their left sides, and each is tried against the next, the one after that, and so on, that far.

    Args:
        boxes: (N, 4) as x1, y1, x2, y2.
        groups: (N,) whole numbers from 0.
        iou: Above 0.

    Returns:
        The (M, 2) rows of the pairs, and their (M,) IoUs.
    """
    boxes = boxes.astype(float)
    span = boxes[:, 2].max(initial=0) - boxes[:, 0].min(initial=0) + 1
    starts = boxes[:, 0] + groups * span  # which lays the groups end to end
    order = np.argsort(starts, kind="stable")
    starts, (x1, y1, x2, y2) = starts[order], np.ascontiguousarray(boxes[order].T)
    areas = (x2 - x1) * (y2 - y1)
    ends = np.searchsorted(starts, starts + (1 - iou) * (x2 - x1) + 1e-3, "right")
    pairs, ious = [np.empty((0, 2), int)], [np.empty(0)]
    trying, step = np.arange(len(boxes)), 1
    while len(trying := trying[trying + step < ends[trying]]):
        heights = np.minimum(y2[trying], y2[trying + step]) - np.maximum(y1[trying], y1[trying + step])
        level = np.flatnonzero(heights > 0)
        first, second = trying[level], trying[level] + step
        shared = heights[level] * (np.minimum(x2[first], x2[second]) - x1[second])
        overlap = shared / np.maximum(areas[first] + areas[second] - shared, 1e-9)
        close = overlap >= iou
        pairs.append(order[np.column_stack([first[close], second[close]])])
        ious.append(overlap[close])
        step += 1
    return np.concatenate(pairs), np.concatenate(ious)
