"""Which images and labels a data set's config stands for."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import zip_longest
from pathlib import Path

from aerodet.datasets import splits
from aerodet.datasets.formats import coco
from aerodet.datasets.layout import Layout, discover
from aerodet.datasets.records import Split, join, raise_errors
from aerodet.datasets.splits import deal, lot, marks, read_split
from aerodet.errors import AerodetError
from aerodet.trees import listed


@dataclass
class Source:
    """
    Args:
        format: As `aerodet.datasets.layout.FORMATS` names them; by default, whichever is found.
        resplit: Proportions, such as (8, 1, 1), in which to deal all labelled images into train, val and test.
        whole: Take the split as it is, also where validation images would be held out of it.
        after_lot: With `whole`, only the images that the shuffle puts after this place.
        rename: From names in the files to the model's. Several may become one.
        ann_file, data_prefix: COCO files, and under "img" their image folders, to read if they are there.
    """

    split: str = "val"
    format: str | None = None
    resplit: Sequence[float] | None = None
    split_seed: int = 0
    whole: bool = False
    after_lot: str | None = None
    rename: dict[str, str] = field(default_factory=dict)
    ann_file: str | Sequence[str] = ()
    data_prefix: dict = field(default_factory=dict)

    @classmethod
    def keys_of(cls, cfg: dict) -> dict:
        """The part of a data set's config that is this class's."""
        return {each.name: cfg[each.name] for each in fields(cls) if cfg.get(each.name) is not None}

    def has_files(self, root: Path) -> bool:
        return bool(self.ann_file) and all((root / file).is_file() for file in listed(self.ann_file))

    def _after_lot(self, split: Split) -> Split:
        if self.after_lot is None:
            return split
        records = [record for record in split.records if lot(record, self.split_seed) > self.after_lot]
        if not records:
            raise AerodetError(f"{split.source}: has none of the images that training held out")
        return replace(split, records=records, made_by="images that training cannot have seen")

    def read_all_classes(self, root: Path) -> Split:
        if not self.has_files(root):
            layout = discover(root, self.format)
            if self.whole and self.split in layout.readers:
                return self._after_lot(layout.readers[self.split]())
            return read_split(layout, self.split, self.resplit, self.split_seed)
        places = zip_longest(listed(self.ann_file), [root / name for name in listed(self.data_prefix.get("img"))])
        parts = [coco.read(root / file, root, folder) for file, folder in places]
        split = join(parts, root) if len(parts) > 1 else parts[0]
        return deal(split, self.split, self.resplit, self.split_seed) if self.resplit else split

    def read(self, root: Path, classes: Sequence[str] | None, for_test: bool) -> Split:
        """With `classes`, matched by name. A split to train on must have them all, and one to test on some."""
        split = self.read_all_classes(root)
        raise_errors(split.problems)
        names = [self.rename.get(name, name) for name in split.classes]
        classes = classes or tuple(dict.fromkeys(names))
        unknown = [name for name in classes if name not in names]
        if unknown and (not for_test or (names and split.labelled and len(unknown) == len(classes))):
            raise AerodetError(f"{split.source}: has no class {unknown[0]!r}, only {', '.join(names)}")
        if not split.labelled and not for_test:
            raise AerodetError(f"{split.source}: has no labels to train on")
        return split.with_classes(classes, self.rename)


def unseen_split(layout: Layout, dealt_from: str | None, asked: str | None = None) -> dict:
    """`Source` values for testing on a folder without a validation split, never on images that were trained on.

    That is all of its only split, unless training held images out of the same pool.
    """
    name = layout.pool or (layout.splits[0] if len(layout.splits) == 1 else None)
    if name is None:
        return {}
    pool, (fingerprint, *rest) = layout.readers[name](), (dealt_from or "").split(" ")
    if splits.fingerprint(pool) == fingerprint or (
        fingerprint and not rest and layout.pool
    ):  # or no marks to tell by
        return {}
    if rest and not marks(pool).isdisjoint(rest[1:]):
        return dict(split=name, whole=True, after_lot=rest[0]) if asked in (None, "val") else {}
    return dict(split=name, whole=True) if len(layout.splits) == 1 else {}
