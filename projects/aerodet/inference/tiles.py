"""Overlapping tiles of a frame, and one box per object from what each of them shows.

A *view* is a window x1, y1, x2, y2 on the frame: a tile, or the whole frame.
"""

import math
from collections.abc import Sequence

import numpy as np

from aerodet.evaluation.matching import firsts, overlapping
from aerodet.evaluation.tables import Boxes
from aerodet.ops.box_forms import to_sized
from aerodet.ops.nms import Found

EDGE = 2  # a box that ends this close to a seam counts as cut by it
SAME_OBJECT = 0.5  # the IoU, within what both views show, at which two boxes are one object
_CELL = 128


def windows(width: int, height: int, tile: int, overlap: float) -> np.ndarray:
    """Evenly spread tiles that share at least `overlap` of their side; last, if there are several, the frame."""
    starts = []
    for side in (width, height):
        count = max(math.ceil((side - tile) / (tile * (1 - overlap))), 0) + 1
        starts.append(np.linspace(0, max(side - tile, 0), count).round().astype(int).tolist())
    tiles = [(x, y, min(x + tile, width), min(y + tile, height)) for y in starts[1] for x in starts[0]]
    if len(tiles) > 1:
        tiles.append((0, 0, width, height))
    return np.array(tiles)


def _neighbours(found: Found) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each pair of intersecting boxes of one class, once.

    The frame is divided into square cells, and a box is listed in each cell that it touches. Only boxes of one
    cell and class are compared, so the work grows with the number of boxes and not with its square.
    """
    cells = (found.boxes // _CELL).astype(int)  # each box's first and last cell, as x1, y1, x2, y2
    extent = cells[:, 2:] - cells[:, :2] + 1
    counts = extent.prod(1)

    # One entry for each box and cell: the box's row, and the cell's x and y.
    rows = np.repeat(np.arange(len(cells)), counts)
    number_within_box = np.arange(len(rows)) - np.repeat(counts.cumsum() - counts, counts)
    down, across = np.divmod(number_within_box, extent[rows, 0])
    x, y = cells[rows, 0] + across, cells[rows, 1] + down

    cell_numbers = y * (cells[:, 2].max() + 1) + x
    groups = cell_numbers * (found.labels.max() + 1) + found.labels[rows]
    table = Boxes(groups, groups, to_sized(found.boxes[rows].astype(float)), groups)
    pairs = overlapping(table, groups, table, groups)
    first, second = rows[pairs.found], rows[pairs.truth]

    # A pair meets in every cell that both boxes touch. It is kept in the top left one of those.
    corner = np.maximum(cells[first, :2], cells[second, :2])
    keep = (first < second) & (corner[:, 0] == x[pairs.found]) & (corner[:, 1] == y[pairs.found])
    return first[keep], second[keep]


def _area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).clip(0).prod(1)


def _shared(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.column_stack([np.maximum(first[:, :2], second[:, :2]), np.minimum(first[:, 2:], second[:, 2:])])


def _objects(found: Found, view: np.ndarray, views: np.ndarray) -> np.ndarray:
    """A number for each box's object. The most alike pairs join first, and no object has two boxes of one view."""
    first, second = _neighbours(found)
    first, second = (each[view[first] != view[second]] for each in (first, second))
    common = _shared(views[view[first]], views[view[second]])
    a, b = _shared(found.boxes[first], common), _shared(found.boxes[second], common)
    both = _area(_shared(a, b))
    likeness = both / np.maximum(_area(a) + _area(b) - both, 1e-9)
    order = np.argsort(-likeness, kind="stable")[: (likeness >= SAME_OBJECT).sum()]
    owner, views_of = list(range(len(view))), view.tolist()
    members: dict[int, dict[int, int]] = {}  # per object, its box in each view
    for i, j in zip(first[order].tolist(), second[order].tolist()):
        i, j = owner[i], owner[j]
        one, other = members.get(i) or {views_of[i]: i}, members.get(j) or {views_of[j]: j}
        if one.keys().isdisjoint(other):
            if len(one) < len(other):
                i, j, one, other = j, i, other, one
            one.update(other)
            members[i] = one
            members.pop(j, None)
            for row in other.values():
                owner[row] = i
    return np.array(owner)


def merge(seen: Sequence[Found], views: np.ndarray, tile: int, overlap: float) -> Found:
    """`seen` holds each view's detections in the frame's pixels, in the order of `windows`."""
    if len(seen) == 1:
        return seen[0]
    found = Found(*map(np.concatenate, zip(*seen)))
    view = np.repeat(np.arange(len(seen)), [len(each.scores) for each in seen])
    sides, shared = found.boxes[:, 2:] - found.boxes[:, :2], tile * overlap
    cut = (np.abs(found.boxes - views[view]) <= EDGE) & (views[view] != views[-1])
    # The next tile shows all of a short fragment and what it belongs to. Tiles show small objects better.
    fragment = (cut & (np.tile(sides, 2) < shared - 2 * EDGE - 1)).any(1)
    small = (view == len(views) - 1) & (sides.max(1, initial=0) < shared / 2)
    keep = np.flatnonzero(~fragment & ~small)
    found, view, cut = found.take(keep), view[keep], cut[keep].any(1)
    if not len(keep):
        return found

    # An object takes its best uncut box, or else the hull of its pieces; and its best score.
    objects = _objects(found, view, views)
    order = np.lexsort((-found.scores, cut, objects))
    starts = firsts(objects[order])
    found, cut = found.take(order), cut[order]
    hull = np.column_stack(
        [np.minimum.reduceat(found.boxes[:, :2], starts), np.maximum.reduceat(found.boxes[:, 2:], starts)]
    )
    boxes = np.where(cut[starts, None], hull, found.boxes[starts])
    merged = Found(boxes, np.maximum.reduceat(found.scores, starts), found.labels[starts])
    return merged.take(np.argsort(-merged.scores, kind="stable"))
