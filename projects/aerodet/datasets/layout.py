"""What a data folder holds: its format and splits."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from aerodet.datasets.formats import coco, labelme, visdrone, voc, widerperson, yolo
from aerodet.datasets.formats.common import Reader
from aerodet.datasets.formats.folders import subfolders
from aerodet.datasets.formats.unrecognised import what_is_missing
from aerodet.errors import AerodetError

FORMATS = dict(visdrone=visdrone, coco=coco, voc=voc, yolo=yolo, widerperson=widerperson, labelme=labelme)
_SUBFOLDERS_TRIED = 20
_memo: dict | None = None


@dataclass
class Layout:
    root: Path
    format: str
    readers: dict[str, Reader]  # by split; "all" is every image, where the folder allows that
    outer: Path | None = None  # the folder that was named, if `root` lies deeper in it

    @property
    def splits(self) -> list[str]:
        """Those that do not repeat one another."""
        names = [name for name in self.readers if name != "all"] or ["all"]
        return [name for name in names if name != "trainval" or not {"train", "val"} <= set(names)]

    @property
    def pool(self) -> str | None:
        """The split that validation images must be held out of, if the folder has no train and val splits."""
        if {"train", "val"} <= self.readers.keys():
            return None
        return next((name for name in ("train", "trainval") if name in self.readers), None) or (
            "all" if self.splits == ["all"] else None
        )


def _layouts(root: Path, format: str | None) -> list[Layout]:
    possible = list(FORMATS) if root.is_dir() else ["coco", "yolo"]  # these two have a file that names the rest
    names = [format] if format else possible
    found = (Layout(root, name, FORMATS[name].find(root)) for name in names)
    return [layout for layout in found if layout.readers]


def _not_found(place: Path, format: str | None) -> str:
    """Why `place` is not a data set, and what would make it one."""
    wanted = f"{format} data" if format else "data set"
    if format and (others := _layouts(place, None)):
        return f"found no {wanted} in it, but {others[0].format} data; leave --format out"
    inner = []
    if place.is_dir():
        for folder in subfolders(place)[:_SUBFOLDERS_TRIED]:
            with suppress(AerodetError, OSError):
                inner += [f"{folder.name} ({layout.format})" for layout in _layouts(folder, format)]
    if inner:
        return f"is no {wanted} itself; name one of those in it: {', '.join(inner)}"
    return f"found no {wanted} in it. {what_is_missing(place)} docs/data.md shows the layouts."


def discover(root: str | Path, format: str | None = None) -> Layout:
    """Return the format and the splits of a data set.

    Args:
        root: Its folder, one split's folder, a COCO JSON file, or YOLO's YAML or `.data` file.
        format: The only format to look for.
    """
    root = Path(root)
    if _memo is not None and (root, format) in _memo:
        return _memo[root, format]
    if not root.exists():
        raise AerodetError(f"{root}: no such data folder; name yours with --data")
    if format and format not in FORMATS:
        raise AerodetError(f"no data format named {format!r}; choose from {', '.join(FORMATS)}")
    place, layouts = root, _layouts(root, format)
    while not layouts and place.is_dir() and len(inner := subfolders(place)) == 1:  # as archives unpack
        place, layouts = inner[0], _layouts(inner[0], format)
    if not layouts:
        raise AerodetError(f"{root}: {_not_found(place, format)}")
    if len(layouts) > 1:
        raise AerodetError(
            f"{root}: holds {' and '.join(each.format for each in layouts)} labels; choose with --format"
        )
    (layout,) = layouts
    layout.outer = root if place != root else None
    if _memo is not None:
        layout.readers = {name: cache(reader) for name, reader in layout.readers.items()}
        _memo[root, format] = _memo[root, layout.format] = layout
    return layout


@contextmanager
def reading_once() -> Iterator[None]:
    """Within this, each split's files are read at most once."""
    global _memo
    _memo = {}
    try:
        yield
    finally:
        _memo = None
