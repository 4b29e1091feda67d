"""One box for each object, where suppression within each class has left one for each likely class."""

import numpy as np

from aerodet.ops.close_pairs import close_pairs

# A second class of one object nearly always overlaps it by more, and a rider and their motorcycle by less.
SAME_OBJECT_IOU = 0.7
_BAND = 1024  # pixels of height that are searched at once, which keeps the time in step with a large image


def _same_objects(boxes: np.ndarray, labels: np.ndarray, iou: float) -> np.ndarray:
    """The (M, 2) pairs of rows that have different labels and overlap by more than `iou`."""
    first_band, last_band = boxes[:, 1] // _BAND, boxes[:, 3] // _BAND
    found = [np.empty((0, 2), int)]
    for band in np.unique(first_band):  # two boxes that overlap both reach the band in which the lower one starts
        rows = np.flatnonzero((first_band <= band) & (band <= last_band))
        pairs, overlaps = close_pairs(boxes[rows], np.zeros(len(rows), int), iou)
        found.append(rows[pairs[overlaps > iou]])
    pairs = np.concatenate(found)
    return pairs[labels[pairs[:, 0]] != labels[pairs[:, 1]]]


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
