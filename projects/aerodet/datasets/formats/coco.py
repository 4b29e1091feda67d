"""COCO JSON, with TinyPerson's flags. In problems, a row is a place in the `annotations` list, from 1."""

import mmap
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from aerodet.datasets.formats.common import Reader, blank_record, flag_flaws, note_stated_size, subfolders
from aerodet.datasets.formats.names import split_named
from aerodet.datasets.records import NO_CLASS, Kind, Problem, Record, Split
from aerodet.errors import AerodetError
from aerodet.files import read_json
from aerodet.media.images import image_size

_OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_")
_FLAGS = dict(iscrowd=Kind.CROWD, ignore=Kind.UNSURE, uncertain=Kind.UNSURE, logo=Kind.FLAWED)


def _kind(annotation: dict) -> Kind:
    for flag, kind in _FLAGS.items():
        if (value := annotation.get(flag)) and str(value).lower() not in ("0", "false"):
            return kind
    return Kind.OBJECT


def _name(file: str) -> str:
    """Outputs are named after it, so it must not lead out of their folder."""
    parts = [part for part in file.split("/") if part not in ("", ".", "..") and ":" not in part]
    return "/".join(parts).rsplit(".", 1)[0]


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


def _image_folder(path: Path, root: Path, files: Sequence[str]) -> Path:
    """The one folder near the label file that holds its images."""
    near = [root, *subfolders(root)]
    near += [inner for folder in near[1:] for inner in subfolders(folder)]
    probes = files[:: max(len(files) // 20, 1)]
    hits = {
        folder: sum((folder / name).is_file() for name in probes) for folder in dict.fromkeys([path.parent, *near])
    }
    holders = list({f.resolve(): f for f, count in hits.items() if count and count == max(hits.values())}.values())
    if len(holders) > 1:  # equal file names in several splits
        split = split_named(path.stem) or split_named(path.parent.name)
        named = [f for f in holders if split and split in map(split_named, f.parts[len(root.parts) :])]
        holders = named or [folder for folder in holders if folder == path.parent] or holders
    if not holders:
        raise AerodetError(f"{path}: cannot find its images, such as {files[0]}, in or below {root}")
    if len(holders) > 1:
        raise AerodetError(
            f"{path}: its images could be those in {holders[0]} or in {holders[1]}; keep one of them"
        )
    return holders[0]


def _boxes(path: Path, annotations: Any, slots: dict, labels: dict, problems: list[Problem]) -> np.ndarray:
    """One row per sound annotation: image slot, row number, label, kind, area, x, y, w, h."""
    rows, ids = [], set()
    for number, entry in enumerate(annotations, 1):
        try:
            x, y, w, h = map(float, entry["bbox"])
            area = float(entry.get("area", w * h))
            slot, label = slots.get(entry["image_id"]), labels.get(entry["category_id"])
            repeated = "id" in entry and entry["id"] in ids
            ids.add(entry.get("id"))
        except (KeyError, TypeError, ValueError):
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


def read(path: Path, root: Path | None = None, folder: Path | None = None) -> Split:
    """The images are in `folder`, or are looked for below `root`. With neither, only the label file is read."""
    content = read_json(path)
    images = _entries(path, content, "images", ("id", "file_name"))
    categories = _entries(path, content, "categories", ("id", "name"))
    if not images:
        raise AerodetError(f"{path}: lists no images")
    classes = tuple(dict.fromkeys(str(category["name"]).strip() for category in categories))
    labels = {category["id"]: classes.index(str(category["name"]).strip()) for category in categories}
    split = Split(path, classes, [], labelled="annotations" in content, category_ids=labels)
    files = [str(image["file_name"]).replace("\\", "/") for image in images]
    folder = folder or (root and _image_folder(path, root, files))
    slots = {image["id"]: slot for slot, image in enumerate(images)}
    table = _boxes(path, content.get("annotations") or [], slots, labels, split.problems)
    parts = np.split(table, np.searchsorted(table[:, 0], np.arange(1, len(images))))
    for image, file, part in zip(images, files, parts):
        stated = image.get("width"), image.get("height")
        size = stated if all(isinstance(side, int | float) and side > 0 for side in stated) else (10**9, 10**9)
        try:
            size = image_size(folder / file) if folder else size
        except AerodetError as error:
            split.problems.append(Problem.of(folder / file, error))  # type: ignore[operator]
            continue
        record = blank_record(_name(file), (folder or Path()) / file, *size)  # type: ignore[arg-type]
        record.id, record.areas, record.boxes = image["id"], part[:, 4], part[:, 5:]
        record.labels, record.kinds = part[:, 2].astype(np.int64), part[:, 3].astype(np.int8)
        if folder:
            note_stated_size(record, stated, split.problems)
        flag_flaws(record, path, part[:, 1].astype(int), split.problems)
        if image.get("ignored_regions"):
            _add_regions(record, image["ignored_regions"])
        split.records.append(record)
    return split


def _is_coco(path: Path) -> bool:
    if path.suffix.lower() != ".json" or path.name.startswith((".", *_OTHER_TASKS)) or not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(b'"images"') >= 0 and data.find(b'"file_name"') >= 0


def _ambiguous(root: Path, split: str, paths: Sequence[Path]) -> Split:
    names = " and ".join(str(path.relative_to(root)) for path in paths[:2])
    raise AerodetError(
        f"{root}: {names} could both label the {split} split. Keep one, or name it in a config as the data "
        "set's ann_file."
    )


def root_of(path: Path) -> Path:
    return path.parent.parent if path.parent.name.lower() == "annotations" else path.parent


def find(root: Path) -> dict[str, Reader]:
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
    found: dict[str, list[Path]] = {}
    for path in (path for folder in folders for path in sorted(folder.iterdir()) if _is_coco(path)):
        names = [path.stem, *path.parts[len(root.parts) : -1], root.name]
        found.setdefault(next(filter(None, map(split_named, names)), "all"), []).append(path)
    return {
        split: partial(read, paths[0], root) if len(paths) == 1 else partial(_ambiguous, root, split, paths)
        for split, paths in found.items()
    }
