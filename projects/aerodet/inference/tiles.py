"""Overlapping tiles of a frame, and one box per object from what each of them shows.

A *view* is a window x1, y1, x2, y2 on the frame: a tile, or the whole frame.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from aerodet.evaluation.matching import firsts
from aerodet.ops.close_pairs import close_pairs
from aerodet.ops.nms import Found

EDGE = 2  # a box that ends this close to a seam counts as cut by it
SAME_OBJECT = 0.5  # the IoU, within what both views show, at which two boxes are one object


def windows(width: int, height: int, tile: int, overlap: float) -> np.ndarray:
    """Return the (N, 4) views of a frame: evenly spread tiles and then, if there are several, the frame.

    Args:
        tile: A tile's side, in the frame's pixels.
        overlap: The least share of that side which neighbours have in common.
    """
    starts = []
    for side in (width, height):
        count = max(math.ceil((side - tile) / (tile * (1 - overlap))), 0) + 1
        starts.append(np.linspace(0, max(side - tile, 0), count).round().astype(int).tolist())
    tiles = [(x, y, min(x + tile, width), min(y + tile, height)) for y in starts[1] for x in starts[0]]
    if len(tiles) > 1:
        tiles.append((0, 0, width, height))
    return np.array(tiles)


def _shared(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """What boxes have in common, as boxes. Either argument may be a single box."""
    return np.hstack([np.maximum(first[..., :2], second[..., :2]), np.minimum(first[..., 2:], second[..., 2:])])


def _has_area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])


def _neighbouring_views(views: np.ndarray, used: np.ndarray) -> Iterator[tuple[int, int]]:
    """Each pair of the `used` views that overlap, once."""
    for place, one in enumerate(used):
        later = used[place + 1 :]
        for other in later[_has_area(_shared(views[later], views[one]))]:
            yield one, other


def _matches(found: Found, view: np.ndarray, views: np.ndarray) -> np.ndarray:
    """The (M, 2) pairs of rows that look like one object in two views, the most alike first.

    For each two views that overlap, the boxes of both are cut to what both show, and compared class by class.
    `view` says which view each row is from, and rises.
    """
    starts, classes = np.searchsorted(view, np.arange(len(views) + 1)), found.labels.max() + 1
    rows, cut_boxes, groups = [], [], []
    for number, (one, other) in enumerate(_neighbouring_views(views, np.unique(view))):
        both = np.r_[starts[one] : starts[one + 1], starts[other] : starts[other + 1]]
        boxes = _shared(found.boxes[both], _shared(views[one], views[other]))
        shown = _has_area(boxes)
        rows.append(both[shown])
        cut_boxes.append(boxes[shown])
        groups.append(number * classes + found.labels[both[shown]])
    if not rows:
        return np.empty((0, 2), int)
    pairs, likeness = close_pairs(np.concatenate(cut_boxes), np.concatenate(groups), SAME_OBJECT)
    pairs = np.concatenate(rows)[pairs[np.argsort(-likeness, kind="stable")]]
    return pairs[view[pairs[:, 0]] != view[pairs[:, 1]]]


def _objects(found: Found, view: np.ndarray, views: np.ndarray) -> np.ndarray:
    """A number for each box's object. The most alike pairs join first, and no object has two boxes of one view."""
    owner, views_of = list(range(len(view))), view.tolist()
    members: dict[int, dict[int, int]] = {}  # per object, its box in each view
    for i, j in _matches(found, view, views).tolist():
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
    """Return one box for each object that the views of a frame show.

    Args:
        seen: Each view's detections, in the frame's pixels.
        views: What `windows` returned for that `tile` and `overlap`.
    """
    if len(seen) == 1:
        return seen[0]
    found = Found.joined(seen)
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
