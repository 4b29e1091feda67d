"""LabelMe: one JSON file per image, paired by file name. In problems, a row is a place in `shapes`, from 1."""

import math
from functools import partial
from pathlib import Path
from typing import Any

from aerodet.datasets.formats import named_boxes
from aerodet.datasets.formats.common import Reader, is_box, note_stated_size
from aerodet.datasets.formats.folders import files_in, paired_folders
from aerodet.datasets.formats.named_boxes import NamedBox
from aerodet.datasets.formats.names import class_name
from aerodet.datasets.formats.shapes import Box, around_points
from aerodet.datasets.records import Kind, Problem, Record
from aerodet.errors import AerodetError
from aerodet.files import read_json

_KEYS = (b'"shapes"', b'"imagePath"', b'"imageData"')
_WITHOUT_AREA = ("point", "points", "line", "linestrip")


def _is_labelme(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(4096)
    return any(key in start for key in _KEYS)


def _outline(shape: dict, form: str) -> tuple[list[float], list[float]]:
    """The x and y of points that reach as far as the shape does."""
    points = [(float(x), float(y)) for x, y in shape["points"]]
    if form == "circle":
        (x, y), edge = points
        radius = math.dist((x, y), edge)
        points = [(x - radius, y - radius), (x + radius, y + radius)]
    return [x for x, _ in points], [y for _, y in points]


def _joined(one: Box, other: Box) -> Box:
    xs, ys = ([edge for box in (one, other) for edge in (box[axis], box[axis] + box[axis + 2])] for axis in (0, 1))
    return around_points(xs, ys)


def _boxes(path: Path, shapes: list, problems: list[Problem]) -> list[NamedBox]:
    """Polygons with one label and one `group_id` are the visible parts of one object."""
    found: dict[Any, NamedBox] = {}
    for number, shape in enumerate(shapes, 1):
        try:
            name, form = class_name(str(shape["label"] or "")), shape.get("shape_type") or "polygon"
            box = around_points(*_outline(shape, form))
        except (KeyError, TypeError, ValueError):
            name = ""
        if not name or not is_box(box):
            problems.append(Problem(path, number, "a shape needs a label, and points of two numbers", error=True))
        elif form in _WITHOUT_AREA:
            problems.append(Problem(path, number, f"a {form} marks no area, left out"))
        else:
            grouped = form == "polygon" and shape.get("group_id") is not None
            key = (name, str(shape["group_id"])) if grouped else number
            kind = Kind.IGNORED if shape.get("difficult") is True else Kind.OBJECT
            if key in found:
                found[key] = found[key]._replace(box=_joined(found[key].box, box))
            else:
                found[key] = NamedBox(number, name, Kind.REGION if name == "__ignore__" else kind, box)
    return list(found.values())


def _parse(path: Path, record: Record, problems: list[Problem]) -> list[NamedBox]:
    try:
        content = read_json(path)
        if not isinstance(content, dict) or not isinstance(content.get("shapes"), list):
            raise AerodetError(f"{path}: is not a LabelMe file: it has no 'shapes' list")
    except AerodetError as error:
        problems.append(Problem.of(path, error))
        return []
    note_stated_size(record, (content.get("imageWidth"), content.get("imageHeight")), problems)
    return _boxes(path, content["shapes"], problems)


def find(root: Path) -> dict[str, Reader]:
    """Return a reader for each split of the LabelMe data in `root`, if there is any."""
    folders = paired_folders(root, lambda folder: any(map(_is_labelme, files_in(folder, ".json"))))
    return {split: partial(named_boxes.read, pairs, ".json", _parse) for split, pairs in folders.items()}
