"""Text files of numbers, one box a row, as editors and spreadsheets save them."""

import os
import re
from collections.abc import Callable, Container
from itertools import islice
from pathlib import Path

import numpy as np

from aerodet.datasets.records import Problem
from aerodet.errors import AerodetError
from aerodet.files import read_text

_LARGEST = 1e9


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _read_clean(lines: list[str]) -> np.ndarray | None:
    """Most files are nothing but rows of numbers, which NumPy reads several times faster."""
    if not lines or not lines[0].strip():
        return None
    try:
        table = np.loadtxt(lines, delimiter="," if "," in lines[0] else None, comments=None, ndmin=2)
    except ValueError:
        return None
    return table if len(table) == len(lines) and np.abs(table).sum(1).max() < _LARGEST else None


def read_rows(
    path: Path,
    layout: str,
    widths: Container[int],
    keep: int,
    problems: list[Problem],
    shorten: Callable[[list[float]], list[float]] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Read a text file that has a row of numbers for each box.

    Args:
        layout: The columns' names, for messages.
        widths: How many numbers a row may have. Any other row is an error, but for titles above the first box.
        keep: How many columns to return. Shorter rows are filled with NaN.
        problems: Receives the errors.
        shorten: Makes `keep` numbers of a longer row, or raises a ValueError that says what is wrong with it.

    Returns:
        The (N, `keep`) numbers, and the line that each row is on.
    """
    try:
        lines = read_text(path).replace('"', "").splitlines()
    except AerodetError as error:
        problems.append(Problem.of(path, error))
        lines = []
    table = _read_clean(lines)
    width = 0 if table is None else table.shape[1]
    if table is not None and width in widths and (width == keep or (width > keep and not shorten)):
        return table[:, :keep], np.arange(1, len(table) + 1)
    rows: list[list[float]] = []
    numbers, titles = [], []
    for number, line in enumerate(lines, 1):
        separator = next((each for each in ";\t," if each in line.strip()), None)  # None splits at spaces
        line = line.rstrip(",; \t")
        if not line:
            continue
        fields = line.split(separator)
        try:
            values = list(map(float, fields))
        except ValueError:
            if not rows and sum(map(_is_number, fields)) == 0:
                titles.append((number, len(fields)))
            else:
                bad = next(field for field in fields if not _is_number(field))
                problems.append(
                    Problem(path, number, f"{bad.strip()[:30]!r} is not a number; expected {layout}", True)
                )
            continue
        if len(values) not in widths:
            problems.append(Problem(path, number, f"has {len(values)} values; expected {layout}", True))
            continue
        if not sum(map(abs, values)) < _LARGEST:
            problems.append(Problem(path, number, "holds NaN or a number beyond 1e9", True))
            continue
        try:
            values = shorten(values) if shorten and len(values) > keep else values
        except ValueError as error:
            problems.append(Problem(path, number, str(error), True))
            continue
        rows.append(values[:keep] if len(values) >= keep else values + [np.nan] * (keep - len(values)))
        numbers.append(number)
    for number, width in titles:
        title = bool(rows) or (width > 1 and width in widths and len(titles) == 1)
        problems.append(Problem(path, number, "title row, skipped" if title else f"expected {layout}", not title))
    return np.array(rows, float).reshape(-1, keep), np.array(numbers, int)


def first_row(folder: Path) -> list[float]:
    """Return the first row of numbers in the text files of `folder` itself, by which formats are told apart."""
    names = sorted(os.listdir(folder)) if folder.is_dir() else []
    for name in (name for name in names if name.lower().endswith(".txt") and not name.startswith(".")):
        if not os.path.isfile(folder / name) or name.lower() == "classes.txt":
            continue
        with (folder / name).open(encoding="utf-8-sig", errors="replace") as file:
            for line in islice(file, 10):
                fields = re.findall(r'[^\s,;"]+', line)
                if len(fields) > 1 and all(map(_is_number, fields)):
                    return list(map(float, fields))
    return []


def report(problems: list[Problem], path: Path, rows: np.ndarray, cause: str, error: bool = False) -> None:
    """Add to `problems` one with that `cause` for each of the line numbers `rows`."""
    problems.extend(Problem(path, row, cause, error) for row in rows.tolist())
