"""Pascal VOC: one XML file per image, paired by file name, since `<filename>` is so often wrong."""

import math
from functools import partial
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from aerodet.datasets.formats import named_boxes
from aerodet.datasets.formats.common import Reader, is_box, note_stated_size, read_list, with_notes
from aerodet.datasets.formats.folders import child, holds, paired_folders, split_lists
from aerodet.datasets.formats.named_boxes import NamedBox
from aerodet.datasets.formats.names import class_name
from aerodet.datasets.formats.shapes import Box, around_points, around_turned, around_turned_box
from aerodet.datasets.records import Kind, Problem, Record

_NEEDS = "an <object> needs a <name>, and a <bndbox> of four numbers, a <robndbox> or a <polygon>"


def _number(text: str | None) -> float:
    try:
        return float(text or "")
    except ValueError:
        return math.nan


def _rotation(item: Element) -> float:
    """CVAT's, in degrees."""
    for attribute in item.iterfind("attributes/attribute"):
        if (attribute.findtext("name") or "").strip() == "rotation":
            return _number(attribute.findtext("value"))
    return 0


def _box(item: Element) -> Box | None:
    if (upright := item.find("bndbox")) is not None:
        x1, y1, x2, y2 = (_number(upright.findtext(corner)) for corner in ("xmin", "ymin", "xmax", "ymax"))
        return around_turned_box((x1, y1, x2 - x1, y2 - y1), _rotation(item))
    for shape in (*item.findall("robndbox"), *item.findall("polygon")):
        if shape.find("cx") is not None:  # roLabelImg's, with its angle in radians
            return around_turned(*(_number(shape.findtext(name)) for name in ("cx", "cy", "w", "h", "angle")))
        # Corners are spelled <x1>, <x_left_top> or <pt><x>.
        xs, ys = ([_number(each.text) for each in shape.iter() if each.tag.startswith(axis)] for axis in "xy")
        if len(xs) == len(ys) > 2:
            return around_points(xs, ys)
    return None


def _parse(path: Path, record: Record, problems: list[Problem]) -> list[NamedBox]:
    """A row is the place of an `<object>` in its file, from 1."""
    try:
        tree = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, ValueError, LookupError, OSError) as error:
        problems.append(Problem(path, None, f"cannot read the XML: {error}", error=True))
        return []
    for element in tree.iter():
        element.tag = element.tag.lower()
    if tree.tag != "annotation":
        problems.append(Problem(path, None, "is not a VOC file: its root is not <annotation>", error=True))
    note_stated_size(record, [_number(tree.findtext(f"size/{side}")) for side in ("width", "height")], problems)
    found = []
    for number, item in enumerate(tree.findall("object"), 1):
        name, box = class_name(item.findtext("name") or ""), _box(item)
        if not name or box is None or not is_box(box):
            problems.append(Problem(path, number, _NEEDS, error=True))
            continue
        difficult = (item.findtext("difficult") or "").strip().lower() in ("1", "true")
        found.append(NamedBox(number, name, Kind.IGNORED if difficult else Kind.OBJECT, box))
    return found


def find(root: Path) -> dict[str, Reader]:
    """Return a reader for each split of the VOC data in `root`, if there is any."""
    folders = paired_folders(root, lambda folder: holds(folder, ".xml"))
    read = partial(named_boxes.read, suffix=".xml", parse=_parse)
    found: dict[str, Reader] = {split: partial(read, pairs) for split, pairs in folders.items()}
    sets = child(root, "imagesets")
    if "all" not in folders or sets is None:
        return found
    listed: dict[str, Reader] = {}
    notes = []
    for split, listing in split_lists(child(sets, "main") or sets).items():
        if read_list(listing):
            listed[split] = partial(read, folders["all"], listing=listing)
        else:
            notes.append(Problem(listing, None, "empty split list, not used"))
    return with_notes(listed | found, notes)
