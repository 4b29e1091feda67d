"""Grouping frames so alike that a model which has seen one has as good as seen the others."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

import cv2
import numpy as np

from aerodet.datasets.identity import THUMBNAIL_SIDE, file_hashes, fingerprints, similar_pairs, thumbnails
from aerodet.datasets.records import Record

ALIKE = 0.8  # the correlation of two pictures' detail from which they are near duplicates
_MIN_DETAIL = 0.5  # grey levels; a plainer picture resembles nothing
_MAX_SHIFT = THUMBNAIL_SIDE // 3  # between neighbouring frames of a video
_ROBOFLOW_COPY = re.compile(r"\.rf\.[0-9a-f]{32}$")

Pairs = Iterator[tuple[int, int]]


def in_natural_order(records: Sequence[Record]) -> list[int]:
    """Return the places of `records` sorted by name, with frame9 before frame10."""
    padded = [re.sub(r"\d+", lambda number: number[0].zfill(20), record.name) for record in records]
    return sorted(range(len(records)), key=padded.__getitem__)


def _detail(pictures: np.ndarray) -> np.ndarray:
    """Without the slow changes of brightness, such as sky over ground, that unrelated pictures share."""
    return np.stack([picture - cv2.GaussianBlur(picture, (0, 0), 3) for picture in pictures.astype(np.float32)])


def _unit_rows(pictures: np.ndarray) -> np.ndarray:
    rows = pictures.reshape(len(pictures), -1)
    spread = rows.std(1, keepdims=True)
    scaled = (rows - rows.mean(1, keepdims=True)) / np.maximum(spread, _MIN_DETAIL) / rows.shape[1] ** 0.5
    return np.where(spread >= _MIN_DETAIL, scaled, np.float32(0))


def _copies(records: Sequence[Record]) -> Pairs:
    """Equal files, windows on one file, and the augmented copies that Roboflow names after their original."""
    first: dict[object, int] = {}
    for index, (record, digest) in enumerate(zip(records, file_hashes(fingerprints(records)).tolist())):
        for key in (digest, record.path, _ROBOFLOW_COPY.sub("", record.name)):
            yield first.setdefault(key, index), index


def _lookalikes(detail: np.ndarray) -> Pairs:
    """Pictures that agree as they are, mirrored or turned by quarters, whatever their brightness."""
    half = THUMBNAIL_SIDE // 2
    coarse = detail.reshape(-1, half, 2, half, 2).mean((2, 4))
    upright = _unit_rows(coarse)
    for mirrored in (coarse, coarse[:, :, ::-1]):
        for turns in range(4):
            for rows, columns in similar_pairs(_unit_rows(np.rot90(mirrored, turns, (1, 2))), upright, ALIKE):
                # A few links a picture keep its group together, and a still camera's pairs from growing as N².
                later = rows < columns
                rows, columns = rows[later], columns[later]
                near = np.arange(len(rows)) - np.searchsorted(rows, rows) < 8
                yield from zip(rows[near].tolist(), columns[near].tolist())


def _video_neighbours(records: Sequence[Record], detail: np.ndarray) -> Pairs:
    """Frames with consecutive names, of which the second shows the middle of the first."""
    order, middle = in_natural_order(records), slice(_MAX_SHIFT * 2 // 3, -(_MAX_SHIFT * 2 // 3))
    for first, second in pairwise(order):
        patch = detail[first, middle, middle]
        if (
            patch.std() >= _MIN_DETAIL
            and cv2.matchTemplate(detail[second], patch, cv2.TM_CCOEFF_NORMED).max() >= ALIKE
        ):
            yield first, second


def near_duplicate_groups(records: Sequence[Record]) -> list[list[int]]:
    """Return the places of `records` in groups. A chain of near duplicates, such as a video, is one group."""
    leader = list(range(len(records)))

    def find(index: int) -> int:
        while leader[index] != index:
            leader[index] = leader[leader[index]]
            index = leader[index]
        return index

    detail = _detail(thumbnails(records))
    for pairs in (_copies(records), _lookalikes(detail), _video_neighbours(records, detail)):
        for first, second in pairs:
            leader[find(first)] = find(second)
    groups: dict[int, list[int]] = {}
    for index in in_natural_order(records):
        groups.setdefault(find(index), []).append(index)
    return list(groups.values())
