"""One table as Markdown, LaTeX or CSV. Whatever a cell says stays text."""

import csv
import io
import re
from collections.abc import Sequence

from aerodet.files import spreadsheet_text

Table = Sequence[Sequence[str]]
_LATEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"},
    **{"±": r"$\pm$", "²": r"$^2$", "×": r"$\times$", "–": "--"},
}


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def latex_text(text: str) -> str:
    return "".join(_LATEX.get(char, char) for char in " ".join(text.split()))


def markdown(table: Table) -> str:
    cells = [[markdown_text(cell) for cell in row] for row in table]
    widths = [max(3, *map(len, column)) for column in zip(*cells)]
    cells.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in cells)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def latex(table: Table, caption: str) -> str:
    """Needs the packages booktabs and graphicx."""
    head, *rows = (" & ".join(map(latex_text, row)) + r" \\" for row in table)
    start = [
        r"\begin{table*}",
        r"\centering",
        rf"\caption{{{latex_text(caption)}}}",
        r"\resizebox{\textwidth}{!}{%",
    ]
    body = [rf"\begin{{tabular}}{{l{'r' * (len(table[0]) - 1)}}}", r"\toprule", head, r"\midrule", *rows]
    return "\n".join([*start, *body, r"\bottomrule", r"\end{tabular}}", r"\end{table*}"])


def comma_separated(table: Sequence[Sequence[object]]) -> str:
    csv.writer(text := io.StringIO()).writerows(
        [spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row] for row in table
    )
    return text.getvalue()
