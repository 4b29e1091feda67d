"""Result files: a folder in VisDrone's format, or a COCO result JSON."""

import zipfile
from collections.abc import Mapping, Sequence
from operator import attrgetter
from pathlib import Path

import msgspec
import numpy as np

from aerodet.datasets.formats.common import label_files
from aerodet.datasets.formats.rows import read_rows, report
from aerodet.datasets.formats.visdrone import CLASSES as VISDRONE_CLASSES
from aerodet.datasets.records import Problem, Record, Split, raise_errors
from aerodet.errors import AerodetError
from aerodet.evaluation.tables import Detections
from aerodet.files import atomic_write, read_json, write_text

_NOTHING = "0,0,1,1,0,0,-1,-1\n"  # of a category that is not scored: the toolkit fails on an empty file


def visdrone_categories(classes: Sequence[str]) -> list[int]:
    """VisDrone's own numbers if it has all of `classes`; else they count from 1."""
    numbering = VISDRONE_CLASSES if set(classes) <= set(VISDRONE_CLASSES) else classes
    return [numbering.index(name) + 1 for name in classes]


def visdrone_rows(found: Detections, classes: Sequence[str]) -> str:
    categories = visdrone_categories(classes)
    rows = zip(found.boxes.tolist(), found.scores.tolist(), found.labels.tolist())
    return "".join(
        f"{x:.2f},{y:.2f},{w:.2f},{h:.2f},{s:.6f},{categories[c]},-1,-1\n" for (x, y, w, h), s, c in rows
    )


def write_submission(
    path: Path, records: Sequence[Record], detections: Sequence[Detections], classes: Sequence[str]
) -> None:
    """One file per image, as the VisDrone server takes them: in a zip file if `path` is one, else a folder."""
    files = {f"{r.name}.txt": visdrone_rows(found, classes) or _NOTHING for r, found in zip(records, detections)}
    if path.suffix.lower() != ".zip":
        for name, text in files.items():
            write_text(path / name, text)
        return
    with atomic_write(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)


def _read_folder(folder: Path, split: Split, problems: list[Problem]) -> list[Detections]:
    files, known = label_files(folder, ".txt"), visdrone_categories(split.classes)
    # VisDrone's other categories use up an image's allowance of detections, as one more class without truths.
    unscored = range(12) if set(split.classes) <= set(VISDRONE_CLASSES) else [0]
    labels = np.full(max(*known, *unscored) + 1, -1)
    labels[list(unscored)], labels[known] = len(known), range(len(known))
    if not any(record.name.lower() in files for record in split.records):
        raise AerodetError(f"{folder}: has no result file for any image, such as {split.records[0].name}.txt")
    detections = []
    for record in split.records:
        path = files.pop(record.name.lower(), None)
        if path is None:
            problems.append(
                Problem(record.path, None, "image without a result file, taken as having no detections")
            )
            detections.append(Detections.none())
            continue
        table, rows = read_rows(path, "x,y,w,h,score,category,-1,-1", (6, 8), 6, problems)
        valid = np.isin(table[:, 5], np.flatnonzero(labels >= 0))
        report(problems, path, rows[~valid], f"the category must be one of {known}", error=True)
        report(problems, path, rows[(table[:, 2:4] < 0).any(1)], "the width or height is negative", error=True)
        table = table[valid]
        detections.append(Detections(table[:, :4], table[:, 4], labels[table[:, 5].astype(int)]))
    problems.extend(
        Problem(path, None, "result file without an image in the ground truth, skipped") for path in files.values()
    )
    return detections


def _image_slots(split: Split) -> dict:
    """By the ids of a COCO file; for other formats by file name, with or without its suffix."""
    slots: dict = {}
    for slot, record in enumerate(split.records):
        slots |= {record.name: slot, record.path.name: slot}
        if record.id is None and record.name.isdecimal():
            slots[int(record.name)] = slot
    return slots | {record.id: slot for slot, record in enumerate(split.records) if record.id is not None}


class _Box(msgspec.Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    x: float
    y: float
    w: float
    h: float


class _Entry(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int | str
    bbox: _Box
    score: float


def _read_json(path: Path, split: Split, problems: list[Problem]) -> list[Detections]:
    entries = read_json(path, list[_Entry])
    labels = split.category_ids or {
        number: label for label, number in enumerate(visdrone_categories(split.classes))
    }
    columns = [map(attrgetter(name), entries) for name in ("bbox.x", "bbox.y", "bbox.w", "bbox.h", "score")]
    lookups = {"category_id": labels, "image_id": _image_slots(split)}
    columns += [map(known.__getitem__, map(attrgetter(name), entries)) for name, known in lookups.items()]
    try:
        table = np.array([np.fromiter(column, float, len(entries)) for column in columns]).T
    except KeyError:
        row, name = next((r, n) for r, e in enumerate(entries) for n in lookups if getattr(e, n) not in lookups[n])
        raise AerodetError(
            f"{path}, row {row + 1}: {split.source} has no {name} {getattr(entries[row], name)!r}"
        ) from None
    bad = ~(np.abs(table).max(1, initial=0) < 1e9) | (table[:, 2:4] < 0).any(1)
    report(
        problems,
        path,
        np.flatnonzero(bad) + 1,
        "holds a number beyond 1e9, or a negative width or height",
        error=True,
    )
    table = table[np.argsort(table[:, 6], kind="stable")]
    parts = np.split(table, np.searchsorted(table[:, 6], np.arange(1, len(split.records))))
    problems.extend(
        Problem(r.path, None, "image without detections") for r, part in zip(split.records, parts) if not len(part)
    )
    return [Detections(part[:, :4], part[:, 4], part[:, 5].astype(np.int64)) for part in parts]


def read_results(path: Path, split: Split) -> tuple[list[Detections], list[Problem]]:
    """One entry per record of `split`, and what should be reported."""
    if not path.exists():
        raise AerodetError(f"{path}: no such result folder or file")
    problems: list[Problem] = []
    detections = (_read_folder if path.is_dir() else _read_json)(path, split, problems)
    raise_errors(problems)
    return detections, problems


def read_results_as(
    path: Path, split: Split, classes: Sequence[str], rename: Mapping[str, str]
) -> tuple[list[Detections], list[Problem]]:
    """Results that are numbered as `split`'s files are, renumbered by name. Other classes are left out."""
    detections, problems = read_results(path, split)
    names = [rename.get(name, name) for name in split.classes]
    renumber = np.array([classes.index(name) if name in classes else -1 for name in names] + [len(classes)])
    renamed = (each._replace(labels=renumber[each.labels]) for each in detections)
    return [Detections(*(column[each.labels >= 0] for column in each)) for each in renamed], problems
