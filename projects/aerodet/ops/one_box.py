"""One box for each object, where suppression within each class has left one for each likely class."""

import numpy as np

# A second class of one object nearly always overlaps it by more, and a rider and their motorcycle by less.
SAME_OBJECT_IOU = 0.7


def _same_objects(boxes: np.ndarray, labels: np.ndarray, iou: float) -> np.ndarray:
    """The (M, 2) pairs of rows that have different labels and overlap by more than `iou`."""
    order = np.argsort(boxes[:, 0], kind="stable")
    boxes, labels = boxes[order].astype(float), labels[order]
    sides = boxes[:, 2:] - boxes[:, :2]
    areas = sides.prod(1)
    # Only a box that starts within the first (1 - iou) of another's width can overlap it so much.
    ends = np.searchsorted(boxes[:, 0], boxes[:, 0] + (1 - iou) * sides[:, 0], "right")
    pairs, first, step = [np.empty((0, 2), int)], np.arange(len(boxes)), 1
    while len(first := first[first + step < ends[first]]):
        second = first + step
        shared = np.minimum(boxes[first, 2:], boxes[second, 2:]) - np.maximum(boxes[first, :2], boxes[second, :2])
        both = shared.clip(0).prod(1)
        same = (both > iou * (areas[first] + areas[second] - both)) & (labels[first] != labels[second])
        pairs.append(order[np.column_stack([first[same], second[same]])])
        step += 1
    return np.concatenate(pairs)


def one_box_each(
    boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray, iou: float = SAME_OBJECT_IOU
) -> np.ndarray:
    """Drop each box that a kept, better box of another class overlaps by more than `iou`.

    Args:
        boxes: (N, 4) as x1, y1, x2, y2.
        scores: (N,). Of equal scores, the earlier is the better.
        labels: (N,) class numbers.
        iou: The overlap above which two boxes are of one object.

    Returns:
        The rows to keep, best first.
    """
    ranking = np.argsort(-scores, kind="stable")
    pairs = np.sort(_same_objects(boxes[ranking], labels[ranking], iou), axis=1)
    kept = np.ones(len(ranking), bool)
    for better, worse in sorted(pairs.tolist()):
        if kept[better]:
            kept[worse] = False
    return ranking[kept]
