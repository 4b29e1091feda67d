"""YOLO: for each image a text file with a class number and a shape a row, in shares of the image's size."""

import os
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np

from aerodet.datasets.formats import widerperson
from aerodet.datasets.formats.common import (
    Reader,
    key_of,
    label_files,
    own_images,
    read_list,
    read_pairs,
    with_notes,
)
from aerodet.datasets.formats.folders import (
    IMAGE_FOLDERS,
    LABEL_FOLDERS,
    child,
    children,
    holds,
    paired_folders,
    split_lists,
)
from aerodet.datasets.formats.names import split_named
from aerodet.datasets.formats.paths import Finder
from aerodet.datasets.formats.rows import first_row, read_rows, report
from aerodet.datasets.formats.shapes import around_points
from aerodet.datasets.formats.yolo_files import NAMES_FILES, Description, description_of, names_file, read_names
from aerodet.datasets.records import Problem, Record, Split
from aerodet.errors import AerodetError
from aerodet.media.images import IMAGE_SUFFIXES
from aerodet.outputs import without_outputs

_LAYOUT = "class, centre x, centre y, width, height; or class and a polygon's corners"
_WIDTHS = range(5, 10**6)
_PIXELS = "coordinates must be shares of the image's size, not pixels"


def _box_row(values: list[float]) -> list[float]:
    """A longer row as class, centre and size. A value left over after the shape is a score or a track's id."""
    label, *rest = values
    if len(rest) % 2:
        extra = rest.pop()
        if not (0 <= extra <= 1 or (extra > 0 and extra.is_integer())):
            raise ValueError("the value after the shape must be a score from 0 to 1, or a track's number")
    if len(rest) == 4:
        return [label, *rest]
    if max(rest) >= 2:
        raise ValueError(f"{_PIXELS}; rows with keypoints need `kpt_shape` in a YAML file")
    x, y, width, height = around_points(rest[::2], rest[1::2])
    return [label, x + width / 2, y + height / 2, width, height]


def _parse(path: Path, record: Record, problems: list[Problem], labels: np.ndarray, keypoints: bool) -> np.ndarray:
    """`labels` holds the split's label for each of the file's class numbers."""
    table, rows = read_rows(path, _LAYOUT, _WIDTHS, 5, problems, None if keypoints else _box_row)
    known = np.isin(table[:, 0], np.arange(len(labels)))
    shares = (table[:, 1:] <= 2).all(1)
    numbers = f"from 0 to {len(labels) - 1}"
    report(problems, path, rows[~known], f"the class must be a whole number {numbers}", error=True)
    report(problems, path, rows[known & ~shares], _PIXELS, error=True)
    table = table[known & shares]
    record.boxes = np.column_stack([table[:, 1:3] - table[:, 3:] / 2, table[:, 3:]]) * (
        [record.width, record.height] * 2
    )
    record.labels, record.kinds = labels[table[:, 0].astype(int)], np.zeros(len(table), np.int8)
    return rows[known & shares]


def _has_labels(folder: Path) -> bool:
    """VisDrone's rows have eight values, and WiderPerson's files are named in their own way."""
    width = len(first_row(folder))
    return width >= 5 and width != 8 and not holds(folder, widerperson.SUFFIX)


def _label_folder(folder: Path) -> Path:
    """The last `images` in the path becomes `labels`. Else labels lie beside the images, or in a folder nearby."""
    lineage = (folder, *folder.parents)
    for parent in lineage:
        if parent.name.lower() == "images" and (labels := child(parent.parent, "labels")):
            if (mirror := labels / folder.relative_to(parent)).is_dir():
                return mirror
            break
    if _has_labels(folder):
        return folder
    nearby = children(folder, *LABEL_FOLDERS)
    for parent in lineage[:2]:
        if not split_named(parent.name):  # the labels beside a split's folder are not that split's
            nearby += [top / folder.relative_to(parent) for top in children(parent.parent, *LABEL_FOLDERS)]
    return next(filter(_has_labels, nearby), folder)


def _listed(listing: Path, root: Path, split: str) -> list[Path]:
    lines, finder = read_list(listing), Finder()
    if not lines:
        return []
    folder = listing.parent
    if not all(os.path.exists(folder / line) for line in lines):
        folder = finder.image_folder(listing, root, lines, split)
    return [match.path if (match := finder.find(folder, line)) else folder / line for line in lines]


def _names_for(folder: Path, root: Path) -> Path | None:
    """The list of class names that is nearest to the labels in `folder`."""
    folder, root = Path(os.path.abspath(folder)), Path(os.path.abspath(root))
    above = [place for place in (folder, *folder.parents) if place.is_relative_to(root)]
    return next(filter(None, map(names_file, [*above, root, *children(root, *LABEL_FOLDERS)])), None)


def _is_label_file(path: Path, images: set[str], key: str) -> bool:
    """Lists and notes may lie among the labels."""
    name = path.name.lower()
    if key in images:
        return name != "classes.txt"
    return not (name in NAMES_FILES or name.startswith("readme") or split_named(path.stem) == path.stem.lower())


def _images(root: Path, split: str, places: Sequence[Path]) -> list[Path]:
    images: list[Path] = []
    for place in places:
        if not place.exists():
            raise AerodetError(f"{place}: is named as the {split} split, but does not exist")
        images += own_images(place) if place.is_dir() else _listed(place, root, split)
    mixed = len({image.is_absolute() for image in images}) > 1
    return [image.absolute() for image in images] if mixed else images


def _labels(folders: Sequence[Path], base: Path, keys: set[str]) -> dict[str, Path]:
    """The label files for the image `folders`, by lower-case name below `base`, as the images' `keys` are."""
    labels: dict[str, Path] = {}
    for folder in folders:
        prefix = "".join(f"{part}/" for part in folder.relative_to(base).parts).lower()
        labels |= {prefix + key: path for key, path in label_files(_label_folder(folder), ".txt").items()}
    own = set(without_outputs(labels.values()))
    return {key: path for key, path in labels.items() if path in own and _is_label_file(path, keys, key)}


def read(root: Path, split: str, places: Sequence[Path], description: Description | None = None) -> Split:
    """Return the `split` whose images are in `places`, which are folders or text files that list images.

    Without the classes of a `description`, each folder of labels is numbered by the list nearest to it.
    """
    images = _images(root, split, places)
    folders = list(dict.fromkeys(image.parent for image in images))
    base = Path(os.path.commonpath(folders)) if folders else places[0]
    named = [(key_of(image, base), image) for image in images]
    keys = {name.lower() for name, _ in named}
    labels = _labels(folders, base, keys)
    stated = description.classes if description else None
    classes = {name: label for label, name in enumerate(stated or ())}

    @cache
    def numbering(folder: Path) -> np.ndarray:
        if stated:
            return np.arange(len(stated))
        if not (listed := _names_for(folder, root)):
            raise AerodetError(f"{folder}: has no classes.txt to say what its class numbers stand for")
        return np.array([classes.setdefault(name, len(classes)) for name in read_names(listed)])

    def parse(path: Path, record: Record, problems: list[Problem]) -> np.ndarray:
        return _parse(path, record, problems, numbering(path.parent), bool(description and description.keypoints))

    withheld = split == "test" and keys.isdisjoint(labels)
    whole = all(place.is_dir() for place in places)
    result = read_pairs(places[0], (), named, None if withheld else labels, parse, report_unused=whole)
    result.classes = tuple(classes)
    return result


def _lists_images(path: Path) -> bool:
    return any(line.lower().endswith(IMAGE_SUFFIXES) for line in read_list(path)[:5])


def _undescribed(root: Path) -> dict[str, list[Path]]:
    """The places of each split, where no file names them: Darknet's lists, or else the folders with labels."""
    folders = paired_folders(root, _has_labels)
    if not folders:
        return {}
    lists = {split: [path] for split, path in split_lists(root).items() if _lists_images(path)}
    places = {split: [pair.images for pair in pairs] for split, pairs in folders.items()}
    return places | lists if "train" in lists else places


def _described(description: Description) -> dict[str, Reader]:
    """A split that was never exported is left out. One that is there under another path is a mistake."""
    root, found, notes = description.path.parent, {}, []
    for split, places in description.places.items():
        if split != "train" and not any(place.exists() for place in places) and split not in _undescribed(root):
            notes.append(Problem(description.path, None, f"its {split} split does not exist, not used"))
        else:
            found[split] = places
    places_of = found or _undescribed(root)
    return with_notes({s: partial(read, root, s, places, description) for s, places in places_of.items()}, notes)


def _part_of_a_set(folder: Path) -> dict[str, Reader]:
    """`folder` as one split, such as ROOT/val or ROOT/images/val, of a data set that is described above it."""
    split, inside = split_named(folder.name), folder.resolve()
    for root in Path(os.path.abspath(folder)).parents[:2]:
        description = description_of(root)
        if description and description.places:
            return {
                name: partial(read, root, name, places, description)
                for name, places in description.places.items()
                if all(place.resolve().is_relative_to(inside) for place in places)
            }
        images = child(folder, *IMAGE_FOLDERS) or folder
        if (description or _names_for(root, root)) and _has_labels(_label_folder(images.absolute())):
            return {split or "all": partial(read, root, split or "all", [images.absolute()], description)}
    return {}


def find(root: Path) -> dict[str, Reader]:
    """Return a reader for each split of the YOLO data that `root` holds or describes, if there is any."""
    if description := description_of(root):
        return _described(description)
    if not root.is_dir():
        return {}
    if (split_named(root.name) or root.name.lower() in IMAGE_FOLDERS) and (found := _part_of_a_set(root)):
        return found
    folders = paired_folders(root, _has_labels)
    if not any(_names_for(pair.labels, root) for pairs in folders.values() for pair in pairs):
        return {}
    return {split: partial(read, root, split, places) for split, places in _undescribed(root).items()}
