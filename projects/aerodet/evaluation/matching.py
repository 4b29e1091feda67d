"""The matcher under every protocol. It works on the overlapping pairs of a whole data set at once."""

from typing import NamedTuple

import numpy as np

from aerodet.evaluation.tables import Boxes

PAIRS_AT_ONCE = 1 << 18


class Pairs(NamedTuple):
    """Row numbers of a detection and a truth, their IoU, and intersection over the detection's area."""

    found: np.ndarray
    truth: np.ndarray
    iou: np.ndarray
    iod: np.ndarray

    def take(self, rows: np.ndarray) -> "Pairs":
        index = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Pairs(*(column[index] for column in self))


def overlapping(found: Boxes, found_groups: np.ndarray, truths: Boxes, truth_groups: np.ndarray) -> Pairs:
    """Return every pair of a detection and a truth that are in one group and intersect.

    Truths are sorted along x within their group, so each detection need only try a short run of them.
    """
    parts = [Pairs(np.empty(0, int), np.empty(0, int), np.empty(0), np.empty(0))]
    if not len(found) or not len(truths):
        return parts[0]
    fx, fy, fw, fh = np.ascontiguousarray(found.boxes.T)
    # Whole-pixel keys that lay the groups end to end. Rounding outwards can only add candidates.
    low, high = (
        np.floor(truths.boxes[:, 0].min()) - 1,
        np.ceil((truths.boxes[:, 0] + truths.boxes[:, 2]).max()) + 1,
    )
    span = int(max(high - low, 0)) + 1

    def key(groups: np.ndarray, x: np.ndarray) -> np.ndarray:
        return groups * span + (x - low).clip(0, span - 1).astype(np.int64)

    starts = key(truth_groups, truths.boxes[:, 0])
    order = np.argsort(starts)
    tx, ty, tw, th = np.ascontiguousarray(truths.boxes[order].T)
    reach = np.maximum.accumulate(key(truth_groups[order], tx + tw))
    left, right = key(found_groups, fx), key(found_groups, fx + fw)
    queries = np.argsort(left)  # searching in order stays in the cache
    first = np.searchsorted(reach, left[queries], "left")
    counts = (np.searchsorted(starts[order], right[queries], "right") - first).clip(0)
    ends = counts.cumsum()
    cuts = np.searchsorted(ends, np.arange(PAIRS_AT_ONCE, ends[-1], PAIRS_AT_ONCE)).tolist()
    for start, stop in zip([0, *cuts], [*cuts, len(counts)]):
        each = counts[start:stop]
        f = np.repeat(queries[start:stop], each)
        t = np.arange(len(f)) + np.repeat(first[start:stop] - (each.cumsum() - each), each)
        height = np.minimum(fy[f] + fh[f], ty[t] + th[t]) - np.maximum(fy[f], ty[t])
        hit = np.flatnonzero(height > 0)
        f, t = f[hit], t[hit]
        shared = height[hit] * (np.minimum(fx[f] + fw[f], tx[t] + tw[t]) - np.maximum(fx[f], tx[t]))
        hit = np.flatnonzero(shared > 0)
        f, t, shared = f[hit], t[hit], shared[hit]
        area = fw[f] * fh[f]
        parts.append(Pairs(f, order[t], shared / (area + tw[t] * th[t] - shared), shared / area))
    return Pairs(*map(np.concatenate, zip(*parts)))


def firsts(sorted_values: np.ndarray) -> np.ndarray:
    """Return the position at which each run of equal non-negative values starts."""
    return np.flatnonzero(np.diff(sorted_values, prepend=-1))


def greedy(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return the positions of the pairs that greedy matching takes.

    Pairs come sorted by detection, best first, and within one by its preference. A detection's favourite is
    settled once no better detection can still want that truth, so each round settles many at a time.
    """
    position = np.arange(len(found))
    first_suitor = np.empty(truth.max(initial=-1) + 1, int)
    taken, served = np.zeros(len(first_suitor), bool), np.zeros(found.max(initial=-1) + 1, bool)
    chosen = [position[:0]]
    while len(position):
        first_suitor[truth[::-1]] = position[::-1]  # of repeated indices, the last assignment stands
        favourite = firsts(found)
        settled = favourite[first_suitor[truth[favourite]] == position[favourite]]
        chosen.append(position[settled])
        taken[truth[settled]] = served[found[settled]] = True
        live = np.flatnonzero(~(taken[truth] | served[found]))
        position, found, truth = position[live], found[live], truth[live]
    return np.concatenate(chosen)
