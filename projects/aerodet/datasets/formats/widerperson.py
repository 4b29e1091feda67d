"""WiderPerson: `Images/`, split lists, and `Annotations/NAME.jpg.txt` with a count and then the boxes."""

from functools import partial
from pathlib import Path

import numpy as np

from aerodet.datasets.formats.common import Reader, listed_images, named_images, own_labels, read_pairs
from aerodet.datasets.formats.folders import child, holds, split_lists
from aerodet.datasets.formats.names import split_named
from aerodet.datasets.formats.rows import read_rows, report
from aerodet.datasets.records import NO_CLASS, Kind, Problem, Record, Split
from aerodet.ops.box_forms import to_sized

CLASSES = ("pedestrian",)
SUFFIX = ".jpg.txt"


def _parse(path: Path, record: Record, problems: list[Problem]) -> np.ndarray:
    """Pedestrians, riders and partly visible people (1 to 3) are one class; 4 and 5 are ignored regions."""
    before = len(problems)
    table, rows = read_rows(path, "a count, then rows of class x1 y1 x2 y2", (1, 5), 5, problems)
    counts = np.isnan(table[:, 1])
    report(problems, path, rows[1:][counts[1:]], "has 1 value; expected class x1 y1 x2 y2", error=True)
    if len(problems) == before and counts[:1].any() and table[0, 0] != len(table) - 1:
        problems.append(Problem(path, int(rows[0]), "the count differs from the number of boxes that follow"))
    known = np.isin(table[:, 0], (1, 2, 3, 4, 5))
    report(problems, path, rows[~counts & ~known], "the class must be a whole number from 1 to 5", error=True)
    table, rows = table[~counts & known], rows[~counts & known]
    region = table[:, 0] > 3
    record.boxes = to_sized(table[:, 1:])
    record.labels, record.kinds = np.where(region, NO_CLASS, 0), (region * Kind.REGION).astype(np.int8)
    return rows


def read(images: Path, annotations: Path, listing: Path | None) -> Split:
    """Return the split that the file `listing` names, or all images, given the folders of images and labels."""
    problems: list[Problem] = []
    chosen = listed_images(named_images(images), listing, problems) if listing else named_images(images)
    labels = {key.removesuffix(".jpg"): path for key, path in own_labels(annotations, SUFFIX).items()}
    withheld = (
        listing and split_named(listing.stem) == "test" and not any(name.lower() in labels for name, _ in chosen)
    )
    split = read_pairs(
        listing or images, CLASSES, chosen, None if withheld else labels, _parse, report_unused=not listing
    )
    split.problems[:0] = problems
    return split


def find(root: Path) -> dict[str, Reader]:
    """Return a reader for each split of the WiderPerson data in `root`, if there is any."""
    images, annotations = child(root, "images"), child(root, "annotations")
    if not images or not annotations or not holds(annotations, SUFFIX):
        return {}
    readers: dict[str, Reader] = {
        name: partial(read, images, annotations, path) for name, path in split_lists(root).items()
    }
    return readers or {"all": partial(read, images, annotations, None)}
