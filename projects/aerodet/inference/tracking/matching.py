"""Pairing the boxes where objects are expected with the boxes that were found."""

import numpy as np


def overlapping_pairs(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of each pair of boxes that overlap, without comparing all pairs. Boxes are corners."""
    order = np.argsort(second[:, 0], kind="stable")
    # From the first box that reaches as far as the left edge, to the last that starts before the right one.
    starts = np.searchsorted(np.maximum.accumulate(second[order, 2]), first[:, 0], "right")
    counts = (np.searchsorted(second[order, 0], first[:, 2]) - starts).clip(0)
    rows = np.repeat(np.arange(len(first)), counts)
    columns = order[np.arange(len(rows)) + np.repeat(starts - (counts.cumsum() - counts), counts)]
    for low, high in ((1, 3), (0, 2)):
        overlap = (first[rows, low] < second[columns, high]) & (second[columns, low] < first[rows, high])
        rows, columns = rows[overlap], columns[overlap]
    return rows, columns


def paired_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the IoU of each of the (N, 4) boxes `first` with the same row of `second`."""
    shared = (np.minimum(first[:, 2:], second[:, 2:]) - np.maximum(first[:, :2], second[:, :2])).clip(0).prod(1)
    areas = (first[:, 2:] - first[:, :2]).prod(1) + (second[:, 2:] - second[:, :2]).prod(1)
    return shared / np.maximum(areas - shared, 1e-9)


def best_first(rows: np.ndarray, columns: np.ndarray, merit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs that are taken in order of `merit`, when each row and each column is taken only once."""
    order = np.argsort(-merit, kind="stable")
    column_of: dict[int, int] = {}
    taken = set()
    for row, column in zip(rows[order].tolist(), columns[order].tolist()):
        if row not in column_of and column not in taken:
            column_of[row] = column
            taken.add(column)
    return np.array(list(column_of), int), np.array(list(column_of.values()), int)
