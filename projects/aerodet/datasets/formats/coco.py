"""COCO JSON, with TinyPerson's flags and windows, and HIT-UAV's spellings.

In problems, a row is a place in the `annotations` list, from 1.
"""

import math
import mmap
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from aerodet.datasets.formats.common import Reader, blank_record, flag_flaws, note_stated_size, with_notes
from aerodet.datasets.formats.folders import files_in, subfolders
from aerodet.datasets.formats.names import class_name, split_named
from aerodet.datasets.formats.paths import Finder, Match, path_parts
from aerodet.datasets.formats.shapes import Box, around_points, around_turned, around_turned_box
from aerodet.datasets.records import NO_CLASS, Kind, Problem, Record, Split
from aerodet.errors import AerodetError
from aerodet.files import read_json
from aerodet.media.images import image_size
from aerodet.outputs import without_outputs

_OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_")
_FLAGS = dict(
    iscrowd=Kind.CROWD, ignore=Kind.UNSURE, uncertain=Kind.UNSURE, logo=Kind.FLAWED, difficult=Kind.IGNORED
)
_UNKNOWN_SIZE = (10**9, 10**9)
_DENSE = "_with_dense"


def _kind(annotation: dict) -> Kind:
    for flag, kind in _FLAGS.items():
        if (value := annotation.get(flag)) and str(value).lower() not in ("0", "false"):
            return kind
    return Kind.OBJECT


def _respell(content: Any) -> None:
    """HIT-UAV says `annotation` and `filename`."""
    if not isinstance(content, dict):
        return
    if "annotation" in content:
        content.setdefault("annotations", content["annotation"])
    if isinstance(content.get("images"), list):
        for image in content["images"]:
            if isinstance(image, dict) and "filename" in image:
                image.setdefault("file_name", image["filename"])


def _entries(path: Path, content: Any, key: str, fields: Sequence[str]) -> list[dict]:
    entries = content.get(key) if isinstance(content, dict) else None
    if not isinstance(entries, list):
        raise AerodetError(f"{path}: is not a COCO label file: it has no '{key}' list")
    for number, entry in enumerate(entries, 1):
        for name in fields:
            if (
                not isinstance(entry, dict)
                or not isinstance(entry.get(name), int | float | str)
                or entry[name] == ""
            ):
                raise AerodetError(f"{path}: entry {number} of '{key}' has no '{name}'")
    ids = [entry["id"] for entry in entries]
    if len(set(ids)) != len(ids):
        raise AerodetError(f"{path}: the id {Counter(ids).most_common(1)[0][0]!r} is repeated in '{key}'")
    return sorted(entries, key=lambda entry: (isinstance(entry["id"], str), entry["id"]))


def _without_empty_parents(categories: list[dict], annotations: list) -> list[dict]:
    """Roboflow lists the project as a category, which is the others' `supercategory` and has no boxes."""
    parents = {str(c.get("supercategory")) for c in categories if c.get("supercategory") != c["name"]}
    if not any(str(category["name"]) in parents for category in categories):
        return categories
    used = {str(entry.get("category_id")) for entry in annotations if isinstance(entry, dict)}
    return [c for c in categories if str(c["name"]) not in parents or str(c["id"]) in used]


def _radians_per_unit(annotations: list) -> float:
    """A fifth number in a `bbox` is in radians, unless one of the file's is beyond a full turn."""
    for entry in annotations:
        box = entry.get("bbox") if isinstance(entry, dict) else None
        if isinstance(box, list) and len(box) == 5 and isinstance(box[4], int | float) and abs(box[4]) > 6.3:
            return math.pi / 180
    return 1


def _box(entry: dict, radians_per_unit: float) -> Box:
    box = entry.get("bbox") or ()
    if len(box) == 4:
        x, y, w, h = map(float, box)
        attributes = entry.get("attributes")
        if isinstance(attributes, dict):
            return around_turned_box((x, y, w, h), float(attributes.get("rotation") or 0))
        return x, y, w, h
    polygons = entry.get("segmentation")
    if len(box) in (0, 5) and polygons and isinstance(polygons, list):
        values = [float(value) for polygon in polygons for value in polygon]
        return around_points(values[::2], values[1::2])
    x, y, w, h, angle = map(float, box)
    return around_turned(x, y, w, h, angle * radians_per_unit)


def _boxes(path: Path, annotations: list, slots: dict, labels: dict, problems: list[Problem]) -> np.ndarray:
    """One row per sound annotation: image slot, row number, label, kind, area, x, y, w, h."""
    rows, ids, unit = [], set(), _radians_per_unit(annotations)
    for number, entry in enumerate(annotations, 1):
        try:
            x, y, w, h = _box(entry, unit)
            area = float(entry.get("area", w * h))
            slot, label = slots.get(entry["image_id"]), labels.get(entry["category_id"])
            repeated = "id" in entry and entry["id"] in ids
            ids.add(entry.get("id"))
        except (AttributeError, KeyError, TypeError, ValueError):
            fault = "an annotation needs an image_id, a category_id and a bbox of four numbers"
        else:
            if repeated:
                fault = f"the annotation id {entry['id']!r} is repeated"
            elif slot is None:
                fault = f"no image has the id {entry['image_id']!r}"
            elif label is None:
                fault = f"no category has the id {entry['category_id']!r}"
            elif not abs(x) + abs(y) + abs(w) + abs(h) < 1e9:
                fault = "holds NaN or a number beyond 1e9"
            else:
                rows.append((slot, number, label, kind := _kind(entry), area, x, y, w, h))
                if kind == Kind.FLAWED:
                    problems.append(Problem(path, number, "logo, not trained on"))
                continue
        problems.append(Problem(path, number, fault, error=True))
    table = np.array(rows, float).reshape(-1, 9)
    return table[np.argsort(table[:, 0], kind="stable")]


def _add_regions(record: Record, regions: Any) -> None:
    """`aerodet data convert` keeps ignored regions in their image's entry, as COCO has no place for them."""
    regions = np.array(regions, float).reshape(-1, 4)
    record.boxes = np.concatenate([record.boxes, regions])
    record.labels = np.append(record.labels, [NO_CLASS] * len(regions))
    record.kinds = np.append(record.kinds, np.full(len(regions), Kind.REGION, np.int8))
    record.areas = np.concatenate([record.areas, regions[:, 2] * regions[:, 3]])  # type: ignore[arg-type]


def _window(path: Path, corner: Any, size: tuple[int, int]) -> tuple[int, int, int, int]:
    """TinyBenchmark cuts images into parts. Each has a `corner`, x1, y1, x2, y2, and boxes that count from it."""
    try:
        left, top, right, bottom = (round(float(value)) for value in corner)
    except (TypeError, ValueError, OverflowError):
        raise AerodetError(f"{path}: its 'corner' must be four numbers") from None
    right, bottom = min(right, size[0]), min(bottom, size[1])
    if not (0 <= left < right and 0 <= top < bottom):
        raise AerodetError(f"{path}: its 'corner' {corner} is not a part of the image")
    return left, top, right, bottom


def _blank_record(image: dict, file: Match, on_disk: bool, problems: list[Problem]) -> Record:
    """The record of an entry of `images`. Its size is the file's own if that is `on_disk`."""
    stated: Any = image.get("width"), image.get("height")
    name, corner, window = file.tail.rsplit(".", 1)[0], image.get("corner"), None
    if on_disk:
        size = image_size(file.path)
    else:
        size = (
            stated if not corner and all(isinstance(s, int | float) and s > 0 for s in stated) else _UNKNOWN_SIZE
        )
    if corner:
        left, top, right, bottom = window = _window(file.path, corner, size)
        name, size = f"{name}_{left}_{top}", (right - left, bottom - top)
    record = blank_record(name, file.path, *size)
    record.id, record.window = image["id"], window
    if on_disk:
        note_stated_size(record, stated, problems)
    return record


def _image_files(path: Path, names: list[str], root: Path | None, folder: Path | None) -> list[Match]:
    """Where the images are. One that is not found keeps the place where it should be."""
    finder = Finder()
    if root and not folder:
        folder = finder.image_folder(path, root, names, split_named(path.stem) or split_named(path.parent.name))
    files: list[Match] = []
    stated_as: dict[Path, str] = {}
    for name in names:
        file = finder.find(folder, name) if folder else None
        if file and stated_as.setdefault(file.path, name) != name:
            raise AerodetError(f"{path}: {stated_as[file.path]} and {name} would both be the image {file.path}")
        files.append(file or Match((folder or Path()) / name, "/".join(path_parts(name))))
    return files


def read(path: Path, root: Path | None = None, folder: Path | None = None) -> Split:
    """Return the split that the COCO file at `path` describes.

    Args:
        root: The folder below which to look for the images.
        folder: The images' own folder, if it is known. With neither, only the label file is read.
    """
    content = read_json(path)
    _respell(content)
    images = _entries(path, content, "images", ("id", "file_name"))
    categories = _entries(path, content, "categories", ("id", "name"))
    annotations = content.get("annotations") or []
    if not images:
        raise AerodetError(f"{path}: lists no images")
    if not isinstance(annotations, list):
        raise AerodetError(f"{path}: its 'annotations' must be a list")
    names = {c["id"]: class_name(str(c["name"])) for c in _without_empty_parents(categories, annotations)}
    classes = {name: label for label, name in enumerate(dict.fromkeys(names.values()))}
    labels = {category: classes[name] for category, name in names.items()}
    split = Split(path, tuple(classes), [], labelled="annotations" in content, category_ids=labels)
    files = _image_files(path, [str(image["file_name"]).replace("\\", "/") for image in images], root, folder)
    slots = {image["id"]: slot for slot, image in enumerate(images)}
    table = _boxes(path, annotations, slots, labels, split.problems)
    parts = np.split(table, np.searchsorted(table[:, 0], np.arange(1, len(images))))
    for image, file, part in zip(images, files, parts):
        try:
            record = _blank_record(image, file, bool(root or folder), split.problems)
        except AerodetError as error:
            split.problems.append(Problem.of(file.path, error))
            continue
        record.areas, record.boxes = part[:, 4], part[:, 5:]
        record.labels, record.kinds = part[:, 2].astype(np.int64), part[:, 3].astype(np.int8)
        flag_flaws(record, path, part[:, 1].astype(int), split.problems)
        if image.get("ignored_regions"):
            _add_regions(record, image["ignored_regions"])
        split.records.append(record)
    return split


def _is_coco(path: Path) -> bool:
    if path.name.startswith(_OTHER_TASKS) or not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if data.find(b'"images"') < 0:
            return False
        return data.find(b'"file_name"') >= 0 or min(data.find(b'"filename"'), data.find(b'"categories"')) >= 0


def _with_dense_images(paths: list[Path]) -> tuple[list[Path], list[Problem]]:
    """TinyPerson labels each split twice, and only the `_with_dense` file has all of it. Also returns notes."""
    kept, notes = [], []
    for path in paths:
        whole = path.with_stem(path.stem + _DENSE)
        if whole in paths:
            notes.append(Problem(path, None, "a part of the _with_dense file, which is read instead"))
            continue
        kept.append(path)
        if path.stem in ("tiny_set_train", "tiny_set_test"):
            notes.append(Problem(path, None, "lacks TinyPerson's dense images, and no _with_dense file is there"))
    return kept, notes


def _ambiguous(root: Path, split: str, paths: Sequence[Path]) -> Split:
    names = " and ".join(str(path.relative_to(root)) for path in paths[:2])
    raise AerodetError(
        f"{root}: {names} could both label the {split} split. Keep one, or name it in a config as the data "
        "set's ann_file."
    )


def root_of(path: Path) -> Path:
    """Return the folder of the data set that the label file at `path` belongs to."""
    return path.parent.parent if path.parent.name.lower() == "annotations" else path.parent


def find(root: Path) -> dict[str, Reader]:
    """Return a reader for each split of the COCO data that `root` holds or is, if there is any."""
    if root.is_file():
        return (
            {split_named(root.stem) or "all": partial(read, root, root_of(root))}
            if root.suffix.lower() == ".json"
            else {}
        )
    folders = [root, *(f for f in subfolders(root) if split_named(f.name) or f.name.lower() == "annotations")]
    folders += [
        inner for folder in folders[1:] for inner in subfolders(folder) if inner.name.lower() == "annotations"
    ]
    paths = without_outputs(path for folder in folders for path in files_in(folder, ".json") if _is_coco(path))
    paths, notes = _with_dense_images(paths)
    found: dict[str, list[Path]] = {}
    for path in paths:
        names = [path.stem, *path.parts[len(root.parts) : -1], root.name]
        found.setdefault(next(filter(None, map(split_named, names)), "all"), []).append(path)
    readers: dict[str, Reader] = {
        split: partial(read, paths[0], root) if len(paths) == 1 else partial(_ambiguous, root, split, paths)
        for split, paths in found.items()
    }
    return with_notes(readers, notes)
