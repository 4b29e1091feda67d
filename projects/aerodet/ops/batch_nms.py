"""From the candidate points of a whole batch to each image's detections."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from aerodet.ops.device_forms import forms_for
from aerodet.ops.nms import Found, Selection, select

BOXES_AT_ONCE = 8192  # one suppression on a device takes time and memory as the square of this


class Points(NamedTuple):
    """N points from the images of one batch."""

    images: Tensor  # (N,) the index of each one's image
    boxes: Tensor  # (N, 4) as x1, y1, x2, y2
    scores: Tensor  # (N, classes)

    def by_image(self, count: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the boxes and scores of each of `count` images, on the host."""
        images, boxes, scores = (column.cpu().numpy() for column in self)
        return [(boxes[images == index], scores[images == index]) for index in range(count)]


class _Ranking:
    """A batch's candidates on their device, image by image, and within each image best first."""

    def __init__(self, points: Points, count: int, rules: Selection) -> None:
        if rules.multi_label:
            rows, labels = (points.scores > rules.conf).nonzero(as_tuple=True)
        else:
            best, labels = points.scores.max(1)
            rows = (best > rules.conf).nonzero()[:, 0]
            labels = labels[rows]
        scores, images = points.scores[rows, labels], points.images[rows]
        order = scores.sort(descending=True, stable=True).indices
        order = order[images[order].sort(stable=True).indices]
        self.boxes, self.scores, self.labels = points.boxes[rows[order]], scores[order], labels[order]
        self.images, self.classes = images[order], points.scores.shape[1]
        self.starts = torch.searchsorted(self.images, torch.arange(count + 1, device=rows.device)).tolist()

    def survivors(self, prefixes: dict[int, int], iou: float) -> np.ndarray:
        """The rising rows that survive suppression, among that many of the best candidates of each image."""
        from torchvision.ops import batched_nms  # an environment without a GPU may lack it

        spans = [(self.starts[image], self.starts[image] + length) for image, length in prefixes.items()]
        rows = torch.cat([torch.arange(start, end, device=self.boxes.device) for start, end in spans])
        # Groups are moved apart along the diagonal. That needs positive corners, and float64 to lose nothing.
        boxes = self.boxes[rows].double()
        groups = self.images[rows] * self.classes + self.labels[rows]
        kept = batched_nms(boxes - boxes.min(), -rows.double(), groups, iou)
        return rows[kept].cpu().numpy()


def _select_on_device(points: Points, count: int, rules: Selection) -> list[Found]:
    """As in `select`, only a prefix of each image's ranking competes, and it grows until enough survive."""
    ranking = _Ranking(points, count, rules)
    totals = np.diff(ranking.starts).clip(max=rules.pool or ranking.starts[-1]).tolist()
    kept = [np.empty(0, np.int64)] * count
    unfinished = [image for image in range(count) if totals[image]]
    length = 4 * rules.limit if rules.limit else max(totals)
    while unfinished:
        at_once = max(BOXES_AT_ONCE // min(length, max(totals)), 1)
        for first in range(0, len(unfinished), at_once):
            prefixes = {image: min(length, totals[image]) for image in unfinished[first : first + at_once]}
            rows = ranking.survivors(prefixes, rules.iou)
            for image in prefixes:
                kept[image] = rows[(ranking.starts[image] <= rows) & (rows < ranking.starts[image + 1])]
        unfinished = [
            image for image in unfinished if length < totals[image] and len(kept[image]) < (rules.limit or 0)
        ]
        length *= 3
    kept = [rows[: rules.limit] for rows in kept]
    chosen = torch.from_numpy(np.concatenate(kept)).to(ranking.boxes.device)
    columns = [column[chosen].cpu().numpy() for column in (ranking.boxes, ranking.scores, ranking.labels)]
    ends = np.cumsum([len(rows) for rows in kept])[:-1]
    return [Found(*parts) for parts in zip(*(np.split(column, ends) for column in columns))]


def select_batch(points: Points, count: int, rules: Selection) -> list[Found]:
    """Return what `select` gives for each of `count` images.

    From a GPU, only the detections travel to the host.
    """
    if forms_for(points.boxes.device).nms_on_device:
        return _select_on_device(points, count, rules)
    return [select(boxes, scores, rules) for boxes, scores in points.by_image(count)]
