"""Scores as text tables and as JSON."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from aerodet.evaluation.scoring import Scores
from aerodet.files import write_text


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.4f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Return `rows` under `header` as text, with the first column set left and the others right."""
    cells = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *(cell.rjust(width) for cell, width in zip(row[1:], widths[1:]))])
        for row in cells
    )


def class_table(scores: Scores) -> str:
    """Return the protocol's name, above a table with a row for all classes and one for each."""
    columns = scores.per_class
    rows: list[list[object]] = [["all", sum(scores.objects.values()), *(scores.overall[key] for key in columns)]]
    rows += [
        [name, count, *(values[name] for values in columns.values())] for name, count in scores.objects.items()
    ]
    return f"Protocol: {scores.protocol}\n{table(['class', 'objects', *columns], rows)}"


def format_scores(scores: Scores) -> str:
    """Return the `class_table`, followed by the figures that the protocol gives only for all classes together."""
    rest = [f"{key} {_cell(value)}" for key, value in scores.overall.items() if key not in scores.per_class]
    lines = ["  ".join(rest[start : start + 6]) for start in range(0, len(rest), 6)]
    return "\n".join([class_table(scores), *lines])


def to_json(content: dict[str, Any]) -> str:
    """Return `content` as JSON. A score that is undefined, for want of truths, becomes null."""
    return json.dumps(
        {key: None if value != value else value for key, value in content.items()}, indent=1, default=str
    )


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Save `content` as `to_json` gives it."""
    write_text(path, to_json(content) + "\n")
