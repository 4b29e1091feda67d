"""From the candidate points of a whole batch to each image's detections."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from aerodet.ops.nms import Found, Selection, select


class Points(NamedTuple):
    """N points from the images of one batch."""

    images: Tensor  # (N,) the index of each one's image
    boxes: Tensor  # (N, 4) as x1, y1, x2, y2
    scores: Tensor  # (N, classes)

    def by_image(self, count: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """The boxes and scores of each of `count` images, on the host."""
        images, boxes, scores = (column.cpu().numpy() for column in self)
        return [(boxes[images == index], scores[images == index]) for index in range(count)]


def select_batch(points: Points, count: int, rules: Selection) -> list[Found]:
    """What `select` gives for each of `count` images."""
    return [select(boxes, scores, rules) for boxes, scores in points.by_image(count)]
