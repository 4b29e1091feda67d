"""YOLO: a `data.yaml`, and for each `images/NAME.jpg` a `labels/NAME.txt` in shares of the image's size."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from aerodet.datasets.formats.common import Reader, child, key_of, label_files, read_list, read_pairs
from aerodet.datasets.formats.names import split_named
from aerodet.datasets.formats.rows import read_rows, report
from aerodet.datasets.records import Problem, Record, Split
from aerodet.errors import AerodetError
from aerodet.files import read_text
from aerodet.media.images import list_images


def _parse(classes: int, path: Path, record: Record, problems: list[Problem]) -> np.ndarray:
    table, rows = read_rows(path, "class, centre x, centre y, width, height", (5,), 5, problems)
    known = np.isin(table[:, 0], np.arange(classes))
    shares = (table[:, 1:] <= 2).all(1)
    report(problems, path, rows[~known], f"the class must be a whole number from 0 to {classes - 1}", error=True)
    report(
        problems,
        path,
        rows[known & ~shares],
        "coordinates must be shares of the image's size, not pixels",
        error=True,
    )
    table = table[known & shares]
    record.boxes = np.column_stack([table[:, 1:3] - table[:, 3:] / 2, table[:, 3:]]) * (
        [record.width, record.height] * 2
    )
    record.labels, record.kinds = table[:, 0].astype(np.int64), np.zeros(len(table), np.int8)
    return rows[known & shares]


def _label_folder(folder: Path) -> Path:
    """The last `images` in the path becomes `labels`. Without that, labels lie beside the images."""
    for parent in (folder, *folder.parents):
        if parent.name.lower() == "images" and (labels := child(parent.parent, "labels")):
            return labels / folder.relative_to(parent)
    return folder


def read(classes: tuple[str, ...], places: list[Path]) -> Split:
    """`places` are image folders, or text files that list images."""
    images: list[Path] = []
    for place in places:
        if not place.exists():
            raise AerodetError(f"{place}: the data set's YAML file names this, but it does not exist")
        images += list_images(place) if place.is_dir() else [place.parent / line for line in read_list(place)]
    folders = list(dict.fromkeys(image.parent for image in images))
    base = Path(os.path.commonpath(folders)) if folders else places[0]
    labels: dict[str, Path] = {}
    for folder in folders:
        prefix = "".join(f"{part}/" for part in folder.relative_to(base).parts).lower()
        files = label_files(_label_folder(folder), ".txt")
        labels |= {prefix + key: path for key, path in files.items() if key != "classes"}
    named = [(key_of(image, base), image) for image in images]
    whole = all(place.is_dir() for place in places)
    return read_pairs(places[0], classes, named, labels, partial(_parse, len(classes)), report_unused=whole)


def _load(path: Path) -> Any:
    try:
        return yaml.load(read_text(path), yaml.BaseLoader)  # all as text: a class may be called "no"
    except yaml.YAMLError as error:
        raise AerodetError(f"{path}: cannot read the YAML: {' '.join(str(error).split())}") from None


def _classes(path: Path, content: dict) -> tuple[str, ...]:
    names = content["names"]
    if isinstance(names, dict):
        names = [names.get(str(index)) for index in range(len(names))]
    if (
        not isinstance(names, list)
        or not all(n and isinstance(n, str) for n in names)
        or len(set(names)) != len(names)
    ):
        raise AerodetError(f"{path}: `names` must list different class names, numbered from 0")
    if content.get("nc", str(len(names))) != str(len(names)):
        raise AerodetError(f"{path}: `nc` is {content['nc']}, but there are {len(names)} names")
    return tuple(names)


def _locate(path: Path, base: str, entry: str) -> Path:
    """`path:` is often from another machine, and Roboflow starts its entries with a needless `../`."""
    entry = entry.replace("\\", "/")
    tried = [path.parent / base / entry, path.parent / entry.removeprefix("../"), path.parent / entry]
    return next((place for place in tried if place.exists()), tried[1])


def _describe(folder: Path) -> list[Path]:
    files = (
        p for p in sorted(folder.iterdir()) if p.suffix.lower() in (".yaml", ".yml") and not p.name.startswith(".")
    )
    return [path for path in files if b"names" in path.read_bytes()]


def find(root: Path) -> dict[str, Reader]:
    paths = _describe(root) if root.is_dir() else [root] if root.suffix.lower() in (".yaml", ".yml") else []
    one_split = root.is_dir() and not paths and split_named(root.name)
    if one_split:  # ROOT/val or ROOT/images/val
        paths = [path for parent in root.absolute().parents[:2] for path in _describe(parent)]
    described = {
        path: content for path in paths if isinstance(content := _load(path), dict) and "names" in content
    }
    if len(described) > 1:
        raise AerodetError(
            f"{root}: both {' and '.join(p.name for p in list(described)[:2])} describe it; name one of them"
        )
    found: dict[str, Reader] = {}
    for path, content in described.items():
        for key, entries in content.items():
            if (split := split_named(key)) and key.isalpha() and entries and entries not in ("null", "~"):
                entries = entries if isinstance(entries, list) else [entries]
                places = [_locate(path, str(content.get("path", "")), str(entry)) for entry in entries]
                if not one_split or all(place.resolve().is_relative_to(root.resolve()) for place in places):
                    found[split] = partial(read, _classes(path, content), places)
    return found
