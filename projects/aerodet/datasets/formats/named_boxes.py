"""Formats with one file an image, in which each box carries its class's name: VOC and LabelMe."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aerodet.datasets.formats.common import listed_images, named_images, own_labels, read_pairs
from aerodet.datasets.formats.folders import Pair
from aerodet.datasets.formats.shapes import Box
from aerodet.datasets.records import NO_CLASS, Kind, Problem, Record, Split


class NamedBox(NamedTuple):
    row: int
    name: str
    kind: Kind
    box: Box


# Reads the boxes of a record's label file, and adds to the problems.
BoxParser = Callable[[Path, Record, list[Problem]], list[NamedBox]]


def read(pairs: Sequence[Pair], suffix: str, parse: BoxParser, listing: Path | None = None) -> Split:
    """Return the images of `pairs`, or those that `listing` names.

    The classes are the names that occur, in order.
    """
    names: dict[str, int] = {}

    def fill(path: Path, record: Record, problems: list[Problem]) -> np.ndarray:
        found = parse(path, record, problems)
        labels = [NO_CLASS if b.kind == Kind.REGION else names.setdefault(b.name, len(names)) for b in found]
        record.labels = np.array(labels, np.int64)
        record.kinds = np.array([each.kind for each in found], np.int8)
        record.boxes = np.array([each.box for each in found], float).reshape(-1, 4)
        return np.array([each.row for each in found], int)

    base = Path(os.path.commonpath([pair.images for pair in pairs]))
    images: list[tuple[str, Path]] = []
    labels: dict[str, Path] = {}
    for pair in pairs:
        prefix = "".join(f"{part}/" for part in pair.images.relative_to(base).parts)
        images += [(prefix + name, path) for name, path in named_images(pair.images)]
        labels |= {prefix.lower() + key: path for key, path in own_labels(pair.labels, suffix).items()}
    problems: list[Problem] = []
    if listing:
        images = listed_images(images, listing, problems)
    source = listing or Path(os.path.commonpath([pair.labels for pair in pairs]))
    split = read_pairs(source, (), images, labels, fill, report_unused=not listing)
    return replace(split, classes=tuple(names), problems=problems + split.problems).with_classes(sorted(names))
