"""VisDrone2019-DET: a folder per split, with `images/` and `annotations/NAME.txt`."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from aerodet.datasets.formats import widerperson
from aerodet.datasets.formats.common import Reader, named_images, own_labels, read_pairs, with_notes
from aerodet.datasets.formats.folders import child, holds, subfolders
from aerodet.datasets.formats.rows import first_row, read_rows, report
from aerodet.datasets.records import Kind, Problem, Record, Split
from aerodet.errors import AerodetError

CLASSES = (
    *("pedestrian", "people", "bicycle", "car", "van"),
    *("truck", "tricycle", "awning-tricycle", "bus", "motor"),
)
_LAYOUT = "x,y,w,h,score,category,truncation,occlusion"
_OTHERS = 11
_LOOSE = "loose split, not used; if it is test-dev, move images/ and annotations/ into VisDrone2019-DET-test-dev/"
_SPLIT = re.compile(r"(?:visdrone\d*-det-)?(train|val|test-dev|test-challenge|test)", re.IGNORECASE)


def _parse(path: Path, record: Record, problems: list[Problem]) -> np.ndarray:
    table, rows = read_rows(path, _LAYOUT, (8,), 6, problems)
    category = table[:, 5]
    known = (category >= 0) & (category <= _OTHERS) & (category == category.round())
    report(problems, path, rows[~known], "the category must be a whole number from 0 to 11", error=True)
    report(
        problems, path, rows[category == _OTHERS], "category 11 (others), which VisDrone does not score, left out"
    )
    keep = known & (category != _OTHERS)
    table = table[keep]
    record.boxes, record.labels = table[:, :4], table[:, 5].astype(np.int64) - 1
    record.kinds = np.where(record.labels < 0, Kind.REGION, (table[:, 4] == 0) * Kind.IGNORED).astype(np.int8)
    return rows[keep]


def read(folder: Path) -> Split:
    """Return the split in `folder`, which holds `images` and, if it is labelled, `annotations`."""
    images, annotations = child(folder, "images"), child(folder, "annotations")
    if images is None:
        raise AerodetError(f"{folder}: has no images folder")
    labels = own_labels(annotations, ".txt") if annotations else None
    return read_pairs(folder, CLASSES, named_images(images), labels, _parse)


def _is_split(folder: Path) -> bool:
    annotations = child(folder, "annotations")
    if annotations is None:  # the challenge split has no labels
        return "visdrone" in folder.name.lower() and bool(child(folder, "images")) and not child(folder, "labels")
    if not child(folder, "images") or not holds(annotations, ".txt") or holds(annotations, widerperson.SUFFIX):
        return False
    row = first_row(annotations)
    is_yolo = len(row) >= 5 and len(row) != 8 and max(row[1:5]) <= 1
    return not is_yolo


def _split_folder(folder: Path) -> Path | None:
    """`folder`, or its namesake inside it, which is what unzipping into a new folder gives."""
    return next((place for place in (folder, child(folder, folder.name)) if place and _is_split(place)), None)


def find(root: Path) -> dict[str, Reader]:
    """Return a reader for each split of the VisDrone data in `root`.

    Named splits win over a loose one beside them.
    """
    found: dict[str, Reader] = {}
    for folder in subfolders(root):
        if (named := _SPLIT.fullmatch(folder.name)) and (place := _split_folder(folder)):
            if named[1].lower() in found:
                raise AerodetError(f"{root}: holds two folders for the {named[1]} split; keep one")
            found[named[1].lower()] = partial(read, place)
    if found:
        loose = child(root, "images") if _is_split(root) else None
        return with_notes(found, [Problem(loose, None, _LOOSE)] if loose else [])
    if place := _split_folder(root):
        named = _SPLIT.fullmatch(root.name)
        return {named[1].lower() if named else "all": partial(read, place)}
    return {}
