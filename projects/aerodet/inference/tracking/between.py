"""The boxes of tracked objects in the frames between those that the network looked at."""

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from aerodet.inference.tracking.camera import moved_boxes
from aerodet.inference.tracking.objects import Objects
from aerodet.ops.nms import Found


def chained(motions: Sequence[np.ndarray]) -> np.ndarray:
    """Return the one homography that does what `motions` do in turn."""
    return reduce(lambda so_far, motion: motion @ so_far, motions, np.eye(3))


def _carried(objects: Objects, motion: np.ndarray) -> Objects:
    return objects._replace(found=objects.found._replace(boxes=moved_boxes(objects.found.boxes, motion)))


def _blended(near: Objects, far: Objects, share: float, size: tuple[int, int]) -> Objects:
    """The objects of `near`, each moved by `share` towards its box in `far` if it has one there."""
    _, rows, far_rows = np.intersect1d(near.ids, far.ids, assume_unique=True, return_indices=True)
    boxes, scores = near.found.boxes.copy(), near.found.scores.copy()
    boxes[rows] += share * (far.found.boxes[far_rows] - boxes[rows])
    scores[rows] += share * (far.found.scores[far_rows] - scores[rows])
    boxes = boxes.clip(0, size * 2).astype(np.float32)
    order = np.argsort(-scores, kind="stable")
    order = order[(boxes[order, 2:] - boxes[order, :2]).min(1) >= 1]
    return Objects(Found(boxes, scores, near.found.labels).take(order), near.ids[order])


def in_between(
    first: Objects, last: Objects, motions: Sequence[np.ndarray], times: Sequence[float], size: tuple[int, int]
) -> Iterator[Objects]:
    """Yield the objects of each frame between two others.

    A frame has the objects of the nearer of the two. They follow the camera, and on the ground move evenly.

    Args:
        first: The objects of the earlier frame.
        last: Those of the later one.
        motions: The camera's motion into each frame after `first`, up to and with `last`.
        times: The seconds since `first`, of the same frames.
        size: The frames' width and height.
    """
    for step in range(1, len(motions)):
        earlier = _carried(first, chained(motions[:step]))
        later = _carried(last, np.linalg.inv(chained(motions[step:])))
        share = times[step - 1] / times[-1]
        yield _blended(earlier, later, share, size) if share <= 0.5 else _blended(later, earlier, 1 - share, size)
