"""Saving Matplotlib figures, with no display and no global state."""

import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
from matplotlib import font_manager, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from aerodet.files import atomic_write
from aerodet.media.fonts import drawable, font_runs

_PAGE_WIDTH, _GAP, _LINE_HEIGHT = 7.0, 0.04, 0.14  # in inches
_LETTERS_AN_INCH = 15


@cache
def _family(font: str) -> str:
    """Make the font file known to Matplotlib, whose own list may be older than the font."""
    font_manager.fontManager.addfont(font)
    return font_manager.get_font(font).family_name


def _choose_fonts(figure: Figure) -> set[str]:
    """Give each text that is not ASCII the installed fonts that have its characters, and return their files."""
    used: set[str] = set()
    for axes in figure.axes:
        axes.get_xticklabels()  # tick labels are only filled in on demand
        axes.get_yticklabels()
    for text in figure.findobj(Text):
        if not text.get_text().isascii():
            lines = [drawable(line) for line in text.get_text().split("\n")]
            fonts = [font for line in lines for _, font in font_runs(line)]
            used.update(fonts)
            families = list(map(_family, fonts))
            text.set(text="\n".join(lines), fontfamily=list(dict.fromkeys([*families, *text.get_fontfamily()])))
    return used


def _save(figure: Figure, *paths: Path) -> None:
    """Save it in each of `paths`, which end in .png or .pdf."""
    # Publishers refuse Matplotlib's default of Type 3 fonts, but Type 42 can hold only TrueType.
    truetype = all(font.lower().endswith(".ttf") for font in _choose_fonts(figure))
    with rc_context({"pdf.fonttype": 42 if truetype else 3}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing from")  # `font_runs` has said so, once
        for path in paths:
            undated = dict(CreationDate=None) if path.suffix == ".pdf" else None  # equal figures are equal files
            with atomic_write(path) as file:
                figure.savefig(file, format=path.suffix[1:], metadata=undated)


@contextmanager
def chart(path: Path | list[Path], size: tuple[float, float] = (8, 5), /, **labels: str) -> Iterator[Axes]:
    """Give axes to draw on, and then save them.

    Args:
        path: A file that ends in .png or .pdf, or a list of them.
        size: The width and height, in inches.
        labels: Such as `title` and `xlabel`.
    """
    with rc_context({"text.parse_math": False}):  # class names stay text
        figure = Figure(size, dpi=120, layout="constrained")
        axes = figure.subplots()
        axes.set(**labels)
        yield axes
        paths = path if isinstance(path, list) else [path]
        _save(figure, *paths)


def save_panels(path: Path, panels: Sequence[np.ndarray], captions: Sequence[str]) -> None:
    """Save BGR pictures of one size as a PDF file as wide as a page, each above its caption, which stays text."""
    across = 2 if len(panels) == 4 else min(len(panels), 3)
    rows, width = math.ceil(len(panels) / across), _PAGE_WIDTH / across
    height = (width - _GAP) * panels[0].shape[0] / panels[0].shape[1]
    lines = [textwrap.wrap(caption, int(width * _LETTERS_AN_INCH)) for caption in captions]
    below = _LINE_HEIGHT * max(map(len, lines)) + 2 * _GAP
    page = np.array([_PAGE_WIDTH, rows * (height + below)])
    with rc_context({"text.parse_math": False}):
        figure = Figure(tuple(page))
        for place, (panel, caption) in enumerate(zip(panels, lines)):
            row, column = divmod(place, across)
            corner = np.array([column * width + _GAP / 2, (rows - 1 - row) * (height + below) + below])
            axes = figure.add_axes((*corner / page, *np.array([width - _GAP, height]) / page))
            axes.imshow(panel[..., ::-1], interpolation="none", aspect="auto")  # every pixel is kept
            axes.set_axis_off()
            middle = (corner + np.array([(width - _GAP) / 2, -_GAP])) / page
            figure.text(middle[0], middle[1], "\n".join(caption), ha="center", va="top", size=8)
        _save(figure, path)
