"""The files that describe a YOLO data set: Ultralytics' YAML, Darknet's `.data`, and lists of class names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from aerodet.datasets.formats.folders import children, files_in
from aerodet.datasets.formats.names import class_name, split_named
from aerodet.datasets.formats.paths import Finder, path_parts
from aerodet.errors import AerodetError
from aerodet.files import read_text
from aerodet.outputs import without_outputs

YAML_SUFFIXES = (".yaml", ".yml")
NAMES_FILES = ("classes.txt", "obj.names", "_darknet.labels", "labels.txt")
MAX_YAML_BYTES, MAX_YAML_VALUES, MAX_CLASSES = 1 << 20, 200_000, 50_000
_NOTHING = ("", "null", "~")


@dataclass
class Description:
    """What a YAML or `.data` file says."""

    path: Path
    classes: tuple[str, ...] | None  # None if the names are left to a list nearby
    places: dict[str, list[Path]]  # by split: folders of images, or text files that list them
    keypoints: bool = False  # whether the rows go on with keypoints after the box


def _checked_names(path: Path, names: Any) -> tuple[str, ...]:
    if not isinstance(names, list) or not names or not all(isinstance(n, str) and n.strip() for n in names):
        raise AerodetError(f"{path}: must list the class names, numbered from 0")
    classes: dict[str, None] = {}
    for name in map(class_name, names):
        if name in classes:
            raise AerodetError(f"{path}: must list different class names, but {name[:50]!r} is repeated")
        classes[name] = None
    return tuple(classes)


def names_file(folder: Path) -> Path | None:
    """Return the list of class names in `folder`, if it has one."""
    return next(iter(without_outputs(children(folder, *NAMES_FILES) or files_in(folder, ".names"))), None)


def read_names(path: Path) -> tuple[str, ...]:
    """Return the class names of a file with one a row, which may be numbered from 0."""
    lines = [line.strip(",; \t").strip('"') for line in read_text(path).splitlines()]
    lines = [line for line in lines if class_name(line)]
    numbered = [re.fullmatch(rf"{index}[:,;\s]+(.+)", line) for index, line in enumerate(lines)]
    return _checked_names(path, [match[1] for match in numbered if match] if all(numbered) else lines)


def _load_yaml(path: Path) -> Any:
    if path.stat().st_size > MAX_YAML_BYTES:
        raise AerodetError(f"{path}: is larger than {MAX_YAML_BYTES >> 20} MB, the limit for a data set's YAML")
    try:
        content = yaml.load(read_text(path), yaml.BaseLoader)  # all as text: a class may be called "no"
    except (yaml.YAMLError, RecursionError) as error:
        raise AerodetError(f"{path}: cannot read the YAML: {' '.join(str(error).split())}") from None
    # Aliases share their value, so loading is quick, but whatever then visits every value is not.
    values = [content]
    for value in values:
        if isinstance(value, dict | list):
            values.extend(value.values() if isinstance(value, dict) else value)
        if len(values) > MAX_YAML_VALUES:
            raise AerodetError(f"{path}: its YAML aliases expand to more than {MAX_YAML_VALUES:,} values")
    return content


def _load_darknet(path: Path) -> dict[str, str]:
    """In the keys of the YAML file."""
    rows = (line.partition("=") for line in read_text(path).splitlines() if not line.lstrip().startswith("#"))
    content = {key.strip().lower(): value.strip() for key, equals, value in rows if equals}
    return {"nc" if key == "classes" else key: value for key, value in content.items()}


def _locate(path: Path, base: str, entry: str) -> Path:
    """Where an entry of the file `path` is, or else where it should be.

    `base` and the start of an entry are often from another machine, and Roboflow adds a needless `../`.
    """
    entry = entry.replace("\\", "/")
    tried = [path.parent / base / entry, path.parent / entry.removeprefix("../"), path.parent / entry]
    if place := next((place for place in tried if place.exists()), None):
        return place
    match = Finder().find(path.parent, entry)
    # What is left of `test/images` must still say which split it is.
    if match and (any(map(split_named, path_parts(match.tail))) or not any(map(split_named, path_parts(entry)))):
        return match.path
    return tried[1]


def _classes(path: Path, content: dict) -> tuple[str, ...] | None:
    names, count = content.get("names", ""), content.get("nc", "")
    if isinstance(names, dict):
        names = [names.get(str(index)) for index in range(len(names))]
    if not isinstance(names, str):
        classes = _checked_names(path, names)
    elif names not in _NOTHING and (listed := _locate(path, "", names)).is_file():
        classes = read_names(listed)
    elif nearby := names_file(path.parent):
        classes = read_names(nearby)
    elif names not in _NOTHING:
        raise AerodetError(f"{path}: `names` must list the classes or name their file; there is no {names[:200]}")
    elif count in _NOTHING:
        return None
    elif isinstance(count, str) and re.fullmatch(r"[0-9]{1,9}", count) and 0 < int(count) <= MAX_CLASSES:
        return tuple(f"class_{index}" for index in range(int(count)))  # as Ultralytics calls them
    else:
        raise AerodetError(f"{path}: the number of classes must be a whole number from 1 to {MAX_CLASSES:,}")
    if count not in (*_NOTHING, str(len(classes))):
        raise AerodetError(f"{path}: counts {count!s:.20} classes, but there are {len(classes)} names")
    return classes


def _entries(content: dict) -> dict[str, list]:
    found = {}
    for key, value in content.items():
        if (split := split_named(key)) and key.isalpha() and value and value not in _NOTHING:
            found[split] = value if isinstance(value, list) else [value]
    return found


def _describe(path: Path, content: dict) -> Description:
    base, places = content.get("path", ""), {}
    for split, entries in _entries(content).items():
        if not all(isinstance(entry, str) for entry in (base, *entries)):
            raise AerodetError(f"{path}: `path` and `{split}` must name folders or lists of images")
        places[split] = [_locate(path, base, entry) for entry in dict.fromkeys(entries)]
    return Description(path, _classes(path, content), places, "kpt_shape" in content)


def _mentions_classes(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(re.search(rb"\b(names|nc)[\"']?\s*:|\b(names|classes)\s*=", file.read(MAX_YAML_BYTES)))


def _descriptions(paths: Sequence[Path]) -> list[Description]:
    found = []
    for path in filter(_mentions_classes, paths):
        content = _load_yaml(path) if path.suffix.lower() in YAML_SUFFIXES else _load_darknet(path)
        # A model's YAML has `nc` too, but no splits.
        if isinstance(content, dict) and ("names" in content or ("nc" in content and _entries(content))):
            found.append(_describe(path, content))
    return found


def description_of(place: Path) -> Description | None:
    """Return what the file `place` says, or the one such file in the folder `place`.

    A YAML file wins over Darknet's.
    """
    if place.is_file():
        found = _descriptions([place] if place.suffix.lower() in (*YAML_SUFFIXES, ".data") else [])
    else:
        found = _descriptions(files_in(place, *YAML_SUFFIXES)) or _descriptions(files_in(place, ".data"))
    if len(found) > 1:
        names = " and ".join(each.path.name for each in found[:2])
        raise AerodetError(f"{place}: both {names} describe it; name one of them")
    return found[0] if found else None
