"""From boxes with class scores to detections, in NumPy and OpenCV: the same for every runtime."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from aerodet.ops.box_forms import to_sized


class Found(NamedTuple):
    """Best first. Boxes are (N, 4) as x1, y1, x2, y2."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray

    @classmethod
    def none(cls) -> "Found":
        return cls(np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, np.int64))

    @classmethod
    def joined(cls, results: Sequence["Found"]) -> "Found":
        """Return the rows of all `results`, one after the other."""
        return cls(*map(np.concatenate, zip(cls.none(), *results)))

    def take(self, rows: np.ndarray | slice) -> "Found":
        return Found(*(column[rows] for column in self))


class Selection(NamedTuple):
    """Keep scores above `conf`, of every class or only of a box's best; then suppress within each class.

    Only the `pool` best candidates compete, and the `limit` best survivors stay. None sets no bound.
    """

    conf: float
    iou: float
    multi_label: bool = False
    limit: int | None = None
    pool: int | None = None


def _suppress(found: Found, iou: float) -> np.ndarray:
    sized = to_sized(found.boxes).astype(float)
    kept = [np.empty(0, int)]
    for label in np.unique(found.labels):
        rows = np.flatnonzero(found.labels == label)
        kept.append(rows[np.ravel(cv2.dnn.NMSBoxes(sized[rows], found.scores[rows], 0, iou)).astype(int)])  # type: ignore[arg-type]
    return np.sort(np.concatenate(kept))


def select(boxes: np.ndarray, scores: np.ndarray, rules: Selection) -> Found:
    """Return the detections that pass the threshold, the suppression and the limit of `rules`, best first.

    A box is only ever suppressed by a better one, so the survivors of a prefix of the ranking are final.
    The prefix grows until it holds enough.

    Args:
        boxes: (N, 4) as x1, y1, x2, y2.
        scores: (N, classes).
    """
    points, labels = np.divmod(np.flatnonzero(scores > rules.conf), scores.shape[1])
    if not rules.multi_label:
        points = np.unique(points)
        labels = scores[points].argmax(1)
    values = scores[points, labels]
    total = min(len(values), rules.pool or len(values))
    count = min(4 * rules.limit, total) if rules.limit else total
    while True:
        best = np.arange(count) if count == len(values) else np.sort(np.argpartition(-values, count)[:count])
        best = best[np.argsort(-values[best], kind="stable")]
        found = Found(boxes[points[best]], values[best], labels[best])
        kept = _suppress(found, rules.iou)
        if count == total or len(kept) >= (rules.limit or 0):
            return found.take(kept[: rules.limit])
        count = min(3 * count, total)


def unite(results: Sequence[Found], rules: Selection) -> Found:
    """Return several `results` for one image as one, under the suppression and the limit of `rules`."""
    found = Found.joined(results)
    found = found.take(np.argsort(-found.scores, kind="stable"))
    return found.take(_suppress(found, rules.iou)[: rules.limit])


def into_image(
    found: Found, scale: tuple[float, ...], size: tuple[int, ...], pad: tuple[float, ...] = (0, 0)
) -> Found:
    """Return `found` in its image's pixels, without the boxes that lie wholly in the padding.

    Args:
        scale: The x and y factors by which the image was scaled for the network.
        size: The image's width and height.
        pad: The padding to its left and above it, in the network's pixels.

    `scale`, `size` and the leading `pad` are each x, then y.
    """
    boxes = ((found.boxes - np.tile(pad, 2)) / np.tile(scale, 2)).clip(0, np.tile(size, 2)).astype(np.float32)
    return found._replace(boxes=boxes).take((boxes[:, 2:] > boxes[:, :2]).all(1))
