"""Saving Matplotlib figures, with no display and no global state."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aerodet.files import atomic_write


@contextmanager
def chart(path: Path, size: tuple[float, float] = (8, 5), /, **labels: str) -> Iterator[Axes]:
    with rc_context({"text.parse_math": False}):  # class names stay text
        figure = Figure(size, dpi=120, layout="constrained")
        axes = figure.subplots()
        axes.set(**labels)
        yield axes
        with atomic_write(path) as file:
            figure.savefig(file, format="png")
