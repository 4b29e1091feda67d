"""Which images and labels a data set's config stands for."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal

from aerodet.datasets.formats import coco
from aerodet.datasets.layout import discover
from aerodet.datasets.records import Split, join, raise_errors
from aerodet.datasets.splits import in_proportion, read_pool, read_split
from aerodet.errors import AerodetError
from aerodet.media.pixels import pixel_rules
from aerodet.trees import listed

# How much of a folder to read where aerodet makes the splits: the named one; every image that it could be made
# from; or what a test may score, which is all of a folder with a single split.
Extent = Literal["split", "pool", "test"]


def data_roots(data_root: Any) -> list[Path]:
    """Return the folders of a config's `data_root`, which is one or several."""
    return [Path(root) for root in (data_root if isinstance(data_root, list | tuple) else [data_root])]


@dataclass
class Source:
    """A split of one data folder, or of several together.

    Args:
        format: As `aerodet.datasets.layout.FORMATS` names them; by default, whichever is found.
        resplit: Proportions, such as (8, 1, 1), in which to divide all labelled images into train, val and test.
        whole: Take the split as it is, also where validation images would be held out of it.
        rename: From names in the files to the model's. Several may become one.
        ann_file, data_prefix: COCO files, and under "img" their image folders, to read if they are there.
        pixel_range, bands: How images that are not 8-bit colour are read; see `PixelRules`.
    """

    split: str = "val"
    format: str | None = None
    resplit: Sequence[float] | None = None
    split_seed: int = 0
    whole: bool = False
    rename: dict[str, str] = field(default_factory=dict)
    ann_file: str | Sequence[str] = ()
    data_prefix: dict = field(default_factory=dict)
    pixel_range: Sequence[float] | None = None
    bands: Sequence[int] | None = None

    @classmethod
    def keys_of(cls, dataset: dict) -> dict:
        """Return the part of a data set's config that is this class's."""
        return {each.name: dataset[each.name] for each in fields(cls) if dataset.get(each.name) is not None}

    @classmethod
    def of(cls, dataset: dict) -> "Source":
        """Return the source that a data set's config describes."""
        return cls(**cls.keys_of(dataset))

    def has_files(self, root: Path) -> bool:
        """Return whether the COCO files that `ann_file` names are in `root`."""
        return bool(self.ann_file) and all((root / file).is_file() for file in listed(self.ann_file))

    def _read_files(self, root: Path, extent: Extent) -> Split:
        places = zip_longest(listed(self.ann_file), [root / name for name in listed(self.data_prefix.get("img"))])
        parts = [coco.read(root / file, root, folder) for file, folder in places]
        split = join(parts, root) if len(parts) > 1 else parts[0]
        if self.resplit and extent != "pool":
            return in_proportion(split, self.split, self.resplit, self.split_seed)
        return split

    def _read_folder(self, root: Path, extent: Extent) -> Split:
        if self.has_files(root):
            return self._read_files(root, extent)
        layout = discover(root, self.format)
        if self.whole and self.split in layout.readers:
            return layout.readers[self.split]()
        if extent == "pool" and self.resplit:
            return read_pool(layout)
        if extent == "pool" and layout.pool and self.split in ("train", "val"):
            return layout.readers[layout.pool]()
        if extent == "test" and not self.resplit and len(layout.splits) == 1 and self.split == "val":
            return layout.readers[layout.splits[0]]()
        return read_split(layout, self.split, self.resplit, self.split_seed)

    def read_all_classes(self, data_root: Any, extent: Extent = "split") -> Split:
        """Return the images of the folder or folders `data_root`, with the classes that their labels have."""
        roots = data_roots(data_root)
        parts = [self._read_folder(root, extent) for root in roots]
        split = parts[0] if len(parts) == 1 else _join_folders(parts, roots)
        if self.pixel_range is None and self.bands is None:
            return split
        rules = pixel_rules(self.pixel_range, self.bands)
        return replace(split, records=[replace(record, pixel_rules=rules) for record in split.records])

    def read(
        self, data_root: Any, classes: Sequence[str] | None, for_test: bool, extent: Extent = "split"
    ) -> Split:
        """Return the same with `classes`, matched by name.

        A split to train on must have them all, and one that is `for_test` some.
        """
        split = self.read_all_classes(data_root, extent)
        raise_errors(split.problems)
        names = [self.rename.get(name, name) for name in split.classes]
        classes = classes or tuple(dict.fromkeys(names))
        unknown = [name for name in classes if name not in names]
        if unknown and (not for_test or (names and split.labelled and len(unknown) == len(classes))):
            raise AerodetError(f"{split.source}: has no class {unknown[0]!r}, only {', '.join(names)}")
        if not split.labelled and not for_test:
            raise AerodetError(f"{split.source}: has no labels to train on")
        return split.with_classes(classes, self.rename)


def _join_folders(parts: Sequence[Split], roots: Sequence[Path]) -> Split:
    """An image whose name an earlier folder has used gets its own folder's number before it."""
    used: set[str] = set()
    renamed = []
    for number, part in enumerate(parts, 1):
        if not part.labelled:
            raise AerodetError(f"{part.source}: has no labels, so it cannot join other data")
        records = [
            replace(r, id=None, name=f"{number}/{r.name}" if r.name in used else r.name) for r in part.records
        ]
        used.update(record.name for record in records)
        renamed.append(replace(part, records=records))
    made_by = next((part.made_by for part in parts if part.made_by), None)
    return replace(join(renamed, roots[0]), made_by="; ".join(filter(None, [f"{len(parts)} folders", made_by])))
