"""Pascal VOC: one XML file per image, paired by file name, since `<filename>` is so often wrong."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from aerodet.datasets.formats.common import (
    Reader,
    child,
    holds,
    label_files,
    listed_images,
    named_images,
    note_stated_size,
    read_list,
    read_pairs,
    subfolders,
)
from aerodet.datasets.formats.names import split_named
from aerodet.datasets.records import Kind, Problem, Record, Split
from aerodet.media.images import IMAGE_SUFFIXES

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def _number(text: str | None) -> float:
    try:
        return float(text or "")
    except ValueError:
        return math.nan


def _parse(names: dict[str, int], path: Path, record: Record, problems: list[Problem]) -> np.ndarray:
    """A row is the place of an `<object>` in its file, from 1."""
    try:
        tree = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, ValueError, LookupError, OSError) as error:
        problems.append(Problem(path, None, f"cannot read the XML: {error}", error=True))
        return np.empty(0, int)
    for element in tree.iter():
        element.tag = element.tag.lower()
    if tree.tag != "annotation":
        problems.append(Problem(path, None, "is not a VOC file: its root is not <annotation>", error=True))
    note_stated_size(record, [_number(tree.findtext(f"size/{side}")) for side in ("width", "height")], problems)
    rows = []
    for number, item in enumerate(tree.findall("object"), 1):
        name, box = (item.findtext("name") or "").strip(), item.find("bndbox")
        x1, y1, x2, y2 = (math.nan if box is None else _number(box.findtext(corner)) for corner in _CORNERS)
        if not name or not abs(x1) + abs(y1) + abs(x2) + abs(y2) < 1e9:
            problems.append(
                Problem(path, number, "an <object> needs a <name> and a <bndbox> of four numbers", True)
            )
            continue
        difficult = (item.findtext("difficult") or "").strip().lower() in ("1", "true")
        rows.append(
            (number, names.setdefault(name, len(names)), difficult * Kind.IGNORED, x1, y1, x2 - x1, y2 - y1)
        )
    table = np.array(rows, float).reshape(-1, 7)
    record.labels, record.kinds, record.boxes = (
        table[:, 1].astype(np.int64),
        table[:, 2].astype(np.int8),
        table[:, 3:],
    )
    return table[:, 0].astype(int)


def read(images: Path, annotations: Path, listing: Path | None = None, notes: tuple[Problem, ...] = ()) -> Split:
    """The classes are the names that occur, in alphabetical order."""
    names: dict[str, int] = {}
    problems = list(notes)
    chosen = listed_images(images, listing, problems) if listing else named_images(images)
    labels = label_files(annotations, ".xml")
    split = read_pairs(
        listing or annotations, (), chosen, labels, partial(_parse, names), report_unused=not listing
    )
    return replace(split, classes=tuple(names), problems=problems + split.problems).with_classes(sorted(names))


def _folders(place: Path) -> tuple[Path, Path] | None:
    annotations = child(place, "annotations", "labels", "xmls") or child(place, "images") or place
    images = child(place, "jpegimages", "images") or place
    return (
        (images, annotations)
        if holds(annotations, ".xml") and (images != place or holds(place, *IMAGE_SUFFIXES))
        else None
    )


def find(root: Path) -> dict[str, Reader]:
    if not (folders := _folders(root)):
        places = [(split_named(folder.name), _folders(folder)) for folder in subfolders(root)]
        return {split: partial(read, *folders) for split, folders in places if split and folders}
    sets = child(root, "imagesets")
    lists = sets and (child(sets, "main") or sets)
    listings = {split: lists and child(lists, f"{split}.txt") for split in ("train", "val", "trainval", "test")}
    empty = [listing for listing in listings.values() if listing and not read_list(listing)]
    notes = tuple(Problem(listing, None, "empty split list, not used") for listing in empty)
    found: dict[str, Reader] = {
        split: partial(read, *folders, listing, notes)
        for split, listing in listings.items()
        if listing and listing not in empty
    }
    return {**found, "all": partial(read, *folders, None, notes)}
