"""All truths and all detections of a data set, each as columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from aerodet.datasets.records import Record
from aerodet.ops.box_forms import to_sized

_Table = TypeVar("_Table", bound="Boxes")


class Detections(NamedTuple):
    """One image's detections. Boxes are (N, 4) as x, y, w, h in its own pixels."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray

    @classmethod
    def none(cls) -> "Detections":
        return cls(np.empty((0, 4)), np.empty(0), np.empty(0, np.int64))

    @classmethod
    def from_corners(cls, corners: np.ndarray, scores: np.ndarray, labels: np.ndarray) -> "Detections":
        return cls(to_sized(corners.astype(float)), scores, labels)


@dataclass
class Boxes:
    """Rows in the order of their images and, within one, of its file."""

    images: np.ndarray
    labels: np.ndarray
    boxes: np.ndarray
    areas: np.ndarray

    def __len__(self) -> int:
        return len(self.images)

    def take(self: _Table, rows: np.ndarray) -> _Table:
        index = np.flatnonzero(rows) if rows.dtype == bool else rows
        return type(self)(**{name: column.take(index, axis=0) for name, column in vars(self).items()})

    def groups(self, classes: int) -> np.ndarray:
        """Return one number per image and class."""
        return self.images * classes + self.labels


@dataclass
class Truths(Boxes):
    kinds: np.ndarray

    @classmethod
    def of(cls, records: Sequence[Record]) -> "Truths":
        return cls(
            np.repeat(np.arange(len(records)), [len(r.labels) for r in records]),
            np.concatenate([r.labels for r in records]),
            np.concatenate([r.boxes for r in records]),
            np.concatenate([r.boxes[:, 2] * r.boxes[:, 3] if r.areas is None else r.areas for r in records]),
            np.concatenate([r.kinds for r in records]),
        )


@dataclass
class Found(Boxes):
    scores: np.ndarray

    @classmethod
    def of(cls, detections: Sequence[Detections]) -> "Found":
        boxes, scores, labels = (np.concatenate(column) for column in zip(*detections))
        boxes = boxes.astype(float, copy=False)
        images = np.repeat(np.arange(len(detections)), [len(each.scores) for each in detections])
        return cls(images, labels.astype(np.int64), boxes, boxes[:, 2] * boxes[:, 3], scores.astype(float))


def stable_order(keys: np.ndarray) -> np.ndarray:
    """Return a stable argsort of non-negative integers. NumPy has a radix sort, but only for 16 bits."""
    order = np.argsort(keys.astype(np.uint16), kind="stable")
    for shift in range(16, int(keys.max(initial=0)).bit_length(), 16):
        order = order[np.argsort((keys[order] >> shift).astype(np.uint16), kind="stable")]
    return order


def rank_within(groups: np.ndarray) -> np.ndarray:
    """Return, for each row, the number of earlier rows in its group."""
    order = stable_order(groups)
    position = np.arange(len(groups))
    ranks = np.empty_like(position)
    ranks[order] = position - np.maximum.accumulate(np.where(np.diff(groups[order], prepend=-1) != 0, position, 0))
    return ranks
