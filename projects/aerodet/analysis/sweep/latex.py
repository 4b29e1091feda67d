"""A report as LaTeX: one file that compiles alone, and that a paper can also `\\input`."""

import unicodedata
from collections.abc import Mapping, Sequence

from aerodet.analysis.sweep.markup import TICK, Bold, Table

_ROWS_A_PAGE = 35
_FLOATS_IN_WAITING = 12  # LaTeX stops if too many tables wait for a place
_GREEK = dict(
    zip(
        "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ",
        (
            *("alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta", "iota", "kappa", "lambda"),
            *("mu", "nu", "xi", "pi", "rho", "sigma", "tau", "upsilon", "phi", "chi", "psi", "omega"),
            *("Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Phi", "Psi", "Omega"),
        ),
        strict=True,
    )
)
_SYMBOLS = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"},
    **{"±": r"$\pm$", "²": r"$^2$", "³": r"$^3$", "×": r"$\times$", "°": r"$^\circ$", "·": r"$\cdot$"},
    **{"≤": r"$\le$", "≥": r"$\ge$", "→": r"$\to$", "−": "$-$", "–": "--", "—": "---", "…": r"\dots{}"},
    **{"‘": "`", "’": "'", "“": "``", "”": "''", "†": r"$\dagger$", "µ": r"$\mu$", TICK: r"\checkmark{}"},
    **{"ß": r"\ss{}", "æ": r"\ae{}", "Æ": r"\AE{}", "ø": r"\o{}", "Ø": r"\O{}", "ł": r"\l{}", "Ł": r"\L{}"},
    **{char: f"$\\{name}$" for char, name in _GREEK.items()},
}
# Combining marks, and the accent commands that LaTeX's default fonts have.
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc"))

_OPENING = r"""% Compile this file as it is, or \input it in a paper that loads graphicx.
\expandafter\ifx\csname @nodocument\endcsname\relax % a paper has already begun
\def\aerodetalone#1{}
\else
\documentclass{article}
\usepackage[a4paper,margin=18mm]{geometry}
\usepackage{graphicx,amssymb}
\IfFileExists{booktabs.sty}{\usepackage{booktabs}}{}
\long\def\aerodetalone#1{#1}
\fi
\aerodetalone{\begin{document}}
\begingroup
\providecommand{\toprule}{\hline}\providecommand{\midrule}{\hline}\providecommand{\bottomrule}{\hline}
\providecommand{\checkmark}{$\surd$}
% pdfLaTeX prints the code of a character that its fonts lack. XeLaTeX and LuaLaTeX print the character.
\ifdefined\Umathcode\protected\gdef\aerodetchar#1{\symbol{"#1}}\else\protected\gdef\aerodetchar#1{[U+#1]}\fi
"""
_CLOSING = "\\endgroup\n\\aerodetalone{\\end{document}}\n"


def _character(char: str) -> str:
    if char in _SYMBOLS:
        return _SYMBOLS[char]
    if char.isascii() and char.isprintable():
        return char
    letter, *marks = list(unicodedata.normalize("NFD", char))
    if letter.isascii() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    return f"\\aerodetchar{{{ord(char):04X}}}"


def latex_text(text: str) -> str:
    """Return `text` on one line, as LaTeX that prints it."""
    return "".join(map(_character, unicodedata.normalize("NFC", " ".join(text.split()))))


def _cell(cell: str) -> str:
    return f"{{\\bfseries\\boldmath {latex_text(cell)}}}" if isinstance(cell, Bold) else latex_text(cell)


def _float(caption: str, head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    heading, *lines = (" & ".join(map(_cell, row)) + r" \\" for row in [head, *rows])
    return "\n".join(
        [
            r"\begin{table*}[htbp]",
            r"\centering",
            rf"\caption{{{latex_text(caption)}}}",
            r"\smallskip\small",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",  # shrunk to fit, never enlarged
            rf"\begin{{tabular}}{{l{'c' * (len(head) - 1)}}}",
            *(r"\toprule", heading, r"\midrule", *lines, r"\bottomrule"),
            r"\end{tabular}}",
            r"\end{table*}",
        ]
    )


def _figure(file: str, caption: str) -> str:
    picture = rf"\includegraphics[width=0.8\linewidth]{{{file}}}\caption{{{latex_text(caption)}}}"
    return (
        rf"\aerodetalone{{\IfFileExists{{{file}}}{{\begin{{figure}}[htbp]\centering{picture}\end{{figure}}}}{{}}}}"
    )


def latex_report(tables: Sequence[Table], figures: Mapping[str, str]) -> str:
    """Return the file's text. `figures` are PDF files with their captions, shown only when it compiles alone."""
    parts = []
    for table in tables:
        head, *rows = table.cells
        for start in range(0, len(rows), _ROWS_A_PAGE):
            caption = f"{table.title}. {'Continued.' if start else table.caption}"
            parts.append(_float(caption, head, rows[start : start + _ROWS_A_PAGE]))
            if len(parts) % _FLOATS_IN_WAITING == 0:
                parts[-1] += "\n\\clearpage"
    parts += [_figure(file, caption) for file, caption in figures.items()]
    return "\n\n".join([_OPENING, *parts, _CLOSING])
