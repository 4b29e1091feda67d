"""Saving Matplotlib figures, with no display and no global state."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from matplotlib import font_manager, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from aerodet.files import atomic_write
from aerodet.media.fonts import drawable, font_runs


@cache
def _family(font: str) -> str:
    """Make the font file known to Matplotlib, whose own list may be older than the font."""
    font_manager.fontManager.addfont(font)
    return font_manager.get_font(font).family_name


def _choose_fonts(figure: Figure) -> None:
    """Give each text that is not ASCII the installed fonts that have its characters."""
    for axes in figure.axes:
        axes.get_xticklabels()  # tick labels are only filled in on demand
        axes.get_yticklabels()
    for text in figure.findobj(Text):
        if not text.get_text().isascii():
            lines = [drawable(line) for line in text.get_text().split("\n")]
            families = [_family(font) for line in lines for _, font in font_runs(line)]
            text.set(text="\n".join(lines), fontfamily=list(dict.fromkeys([*families, *text.get_fontfamily()])))


@contextmanager
def chart(path: Path, size: tuple[float, float] = (8, 5), /, **labels: str) -> Iterator[Axes]:
    with rc_context({"text.parse_math": False}):  # class names stay text
        figure = Figure(size, dpi=120, layout="constrained")
        axes = figure.subplots()
        axes.set(**labels)
        yield axes
        _choose_fonts(figure)
        with atomic_write(path) as file, warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"Glyph \d+ .*missing from")  # `font_runs` has said so, once
            figure.savefig(file, format="png")
