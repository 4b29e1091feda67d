"""What a data folder holds: its format and splits."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from aerodet.datasets.formats import coco, visdrone, voc, widerperson, yolo
from aerodet.datasets.formats.common import Reader, subfolders
from aerodet.errors import AerodetError

FORMATS = dict(visdrone=visdrone, coco=coco, voc=voc, yolo=yolo, widerperson=widerperson)
_memo: dict | None = None


@dataclass
class Layout:
    root: Path
    format: str
    readers: dict[str, Reader]  # by split; "all" is every image, where the folder allows that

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
    names = [format] if format else list(FORMATS) if root.is_dir() else ["coco", "yolo"]
    found = (Layout(root, name, FORMATS[name].find(root)) for name in names)
    return [layout for layout in found if layout.readers]


def discover(root: str | Path, format: str | None = None) -> Layout:
    """`root` is a data set's folder, one split's folder, a COCO JSON file or a YOLO YAML file."""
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
        wanted = (
            f"{format} data" if format else "VisDrone, COCO, VOC, YOLO (with its data.yaml) or WiderPerson data"
        )
        raise AerodetError(f"{root}: found no {wanted} in it; docs/data.md shows the layouts")
    if len(layouts) > 1:
        raise AerodetError(
            f"{root}: holds {' and '.join(each.format for each in layouts)} labels; choose with --format"
        )
    (layout,) = layouts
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
