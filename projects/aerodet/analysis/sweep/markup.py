"""A report's tables, and how they read in Markdown and CSV. Whatever a cell says stays text."""

import csv
import io
import re
from collections.abc import Sequence
from typing import NamedTuple

from aerodet.files import spreadsheet_text

TICK = "✓"


class Bold(str):
    """A cell that holds the best value of its column."""


class Table(NamedTuple):
    """The first of `cells` is the row of headings, and the first column holds the models' labels."""

    title: str
    caption: str
    cells: Sequence[Sequence[str]]


def markdown_text(text: str) -> str:
    """Return `text` on one line, with Markdown's special characters escaped."""
    return re.sub(r"[\\`*<>|&~$]|(?<=\])[(\[:]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def _markdown_cell(cell: str) -> str:
    return f"**{markdown_text(cell)}**" if isinstance(cell, Bold) else markdown_text(cell)


def markdown(table: Table) -> str:
    """Return `table` under its title, and above its caption."""
    cells = [[_markdown_cell(cell) for cell in row] for row in table.cells]
    widths = [max(3, *map(len, column)) for column in zip(*cells)]
    cells.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in cells)
    body = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return f"## {markdown_text(table.title)}\n\n{body}\n\n{markdown_text(table.caption)}"


def comma_separated(table: Sequence[Sequence[object]]) -> str:
    """Return rows of values as CSV, in which no text is a formula."""
    csv.writer(text := io.StringIO()).writerows(
        [spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row] for row in table
    )
    return text.getvalue()
