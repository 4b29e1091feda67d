"""What a data folder holds: its format and splits, and seeded splits where it has none."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate
from pathlib import Path

from aerodet.datasets.formats import coco, visdrone, voc, widerperson, yolo
from aerodet.datasets.formats.common import Reader, subfolders
from aerodet.datasets.records import Record, Split, join
from aerodet.errors import AerodetError

FORMATS = dict(visdrone=visdrone, coco=coco, voc=voc, yolo=yolo, widerperson=widerperson)
HOLD_OUT = (8, 2)
_MARKS = 64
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

    def read(self, split: str, resplit: Sequence[float] | None = None, seed: int = 0) -> Split:
        """`resplit` pools all labelled images, and deals them into train, val and test in those proportions."""
        if resplit:
            parts = [self.readers[name]() for name in (["all"] if "all" in self.readers else self.splits)]
            return deal(join([part for part in parts if part.labelled], self.root), split, resplit, seed)
        if self.pool and split in ("train", "val"):
            if split == "val" and "val" in self.readers:  # beside trainval, which includes it
                raise AerodetError(f"{self.root}: has val and trainval splits, but no train split")
            return deal(self.readers[self.pool](), split, HOLD_OUT, seed)
        if split not in self.readers:
            raise AerodetError(f"{self.root}: has no {split} split, only {', '.join(self.splits)}")
        return self.readers[split]()


def lot(record: Record, seed: int) -> str:
    """An image's place in the shuffle. Training takes the lowest."""
    return hashlib.sha256(f"{seed}/{record.name}".encode()).hexdigest()


def marks(pool: Split) -> set[str]:
    """One for each image, by which the pool is recognised after it has moved, grown or shrunk."""
    texts = (
        f"{record.name} {record.width} {record.height}".encode() + record.boxes.tobytes()
        for record in pool.records
    )
    return {hashlib.sha256(text).hexdigest()[:12] for text in texts}


def deal(pool: Split, split: str, shares: Sequence[float], seed: int) -> Split:
    """One part of a shuffle that depends on the seed and the images' names alone."""
    names = ("train", "val", "test")[: len(shares)]
    if split not in names:
        raise AerodetError(f"{pool.source}: a {':'.join(map(str, shares))} split has no {split} part")
    count = len(pool.records)
    order = sorted(range(count), key=lambda index: lot(pool.records[index], seed))
    bounds = [0, *accumulate(int(count * share // sum(shares)) for share in shares[:-1]), count]
    chosen = sorted(order[bounds[names.index(split)] : bounds[names.index(split) + 1]])
    if not chosen and not any(problem.error for problem in pool.problems):
        raise AerodetError(f"{pool.source}: {count} images are too few to make a {split} split from")
    dealt = f"{split} part of a {':'.join(map(str, shares))} split by seed {seed}"
    last_trained = lot(pool.records[order[bounds[1] - 1]], seed) if bounds[1] else "0"
    origin = " ".join([pool.fingerprint(), last_trained, *sorted(marks(pool))[:_MARKS]])
    return replace(pool, records=[pool.records[index] for index in chosen], dealt=dealt, dealt_from=origin)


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
