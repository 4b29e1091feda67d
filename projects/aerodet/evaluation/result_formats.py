"""What the writers and the readers of result files agree on."""

import json
from collections.abc import Sequence
from typing import Literal

import msgspec

from aerodet.datasets.formats.visdrone import CLASSES as VISDRONE_CLASSES
from aerodet.evaluation.tables import Detections

NAMES_FILE = "classes.json"  # in a folder of results, whose rows hold only numbers
CSV_COLUMNS = ("file", "frame", "class", "score", "x1", "y1", "x2", "y2")


class NamesRecord(msgspec.Struct):
    """The content of `NAMES_FILE`: the layout of the rows, and the name of each number in them."""

    format: Literal["visdrone", "yolo"]
    classes: dict[int, str]


def has_visdrone_numbers(classes: Sequence[str]) -> bool:
    """Return whether all of `classes` are VisDrone's."""
    return set(classes) <= set(VISDRONE_CLASSES)


def visdrone_categories(classes: Sequence[str]) -> list[int]:
    """Return VisDrone's own numbers if it has all of `classes`; else they count from 1."""
    numbering = VISDRONE_CLASSES if has_visdrone_numbers(classes) else classes
    return [numbering.index(name) + 1 for name in classes]


def visdrone_rows(found: Detections, classes: Sequence[str]) -> str:
    """Return one image's detections as the lines of a VisDrone result file."""
    categories = visdrone_categories(classes)
    rows = zip(found.boxes.tolist(), found.scores.tolist(), found.labels.tolist())
    return "".join(
        f"{x:.2f},{y:.2f},{w:.2f},{h:.2f},{s:.6f},{categories[c]},-1,-1\n" for (x, y, w, h), s, c in rows
    )


def names_record(format: str, classes: Sequence[str]) -> str:
    """Return the text of `NAMES_FILE` for rows in `format`, "visdrone" or "yolo", of a model with `classes`."""
    numbers = range(len(classes)) if format == "yolo" else visdrone_categories(classes)
    return json.dumps(dict(format=format, classes=dict(zip(numbers, classes))), ensure_ascii=False) + "\n"
