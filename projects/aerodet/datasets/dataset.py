"""The MMDetection data set over any reader's records."""

import logging
import random
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.datasets import BaseDetDataset
from mmengine.logging import print_log
from mmyolo.registry import DATASETS

from aerodet.datasets.cache import ImageCache
from aerodet.datasets.formats import coco
from aerodet.datasets.layout import deal, discover
from aerodet.datasets.records import Kind, Record, Split, join, raise_errors, summarise
from aerodet.datasets.sampler import Ticket
from aerodet.errors import AerodetError
from aerodet.inference.drawing import palette


@DATASETS.register_module()
class AerialDataset(BaseDetDataset):
    """One split below `data_root`, with the classes of `metainfo`, matched by name.

    Args:
        format: As `aerodet.datasets.layout.FORMATS` names them; by default, whichever is found.
        resplit: Proportions, such as (8, 1, 1), in which to deal all labelled images into train, val and test.
        whole: Take the split as it is, also where validation images would be held out of it.
        rename: From names in the files to names in `metainfo`. Several may become one.
        cache_gb: The most memory for decoded training images.
        ann_file, data_prefix: COCO files, and under "img" their image folders, to read instead of looking.
    """

    def __init__(
        self,
        split: str,
        format: str | None = None,
        resplit: Sequence[float] | None = None,
        split_seed: int = 0,
        whole: bool = False,
        rename: dict[str, str] | None = None,
        cache_gb: float = 6,
        ann_file: str | Sequence[str] = (),
        data_prefix: dict | None = None,
        **kwargs: Any,
    ) -> None:
        self.split, self.format, self.resplit, self.split_seed = split, format, resplit, split_seed
        self.whole, self.rename, self.cache_gb = whole, rename or {}, cache_gb
        self.files, self.folders = (
            [each] if isinstance(each, str) else list(each)
            for each in (ann_file or (), (data_prefix or {}).get("img", ()))
        )
        self._caches: dict[int, ImageCache] = {}
        super().__init__(serialize_data=False, **kwargs)
        if "classes" in self._metainfo:
            self._metainfo.setdefault("palette", palette(len(self._metainfo["classes"])))

    def _read(self) -> Split:
        root = Path(self.data_root)
        if not self.files or not root.exists():
            layout = discover(root, self.format)
            if self.whole and self.split in layout.readers:
                return layout.readers[self.split]()
            return layout.read(self.split, self.resplit, self.split_seed)
        folders: Sequence[Path | None] = [root / folder for folder in self.folders]
        parts = [coco.read(root / file, root, folder) for file, folder in zip_longest(self.files, folders)]
        split = join(parts, root) if len(parts) > 1 else parts[0]
        return deal(split, self.split, self.resplit, self.split_seed) if self.resplit else split

    def load_data_list(self) -> list[dict]:
        split = self._read()
        raise_errors(split.problems)
        names = [self.rename.get(name, name) for name in split.classes]
        classes = self._metainfo.setdefault("classes", tuple(dict.fromkeys(names)))
        unknown = [name for name in classes if name not in names]
        # A test split need not show every class.
        if unknown and (not self.test_mode or (names and len(unknown) == len(classes))):
            raise AerodetError(f"{split.source}: has no class {unknown[0]!r}, only {', '.join(names)}")
        if not split.labelled and not self.test_mode:
            raise AerodetError(f"{split.source}: has no labels to train on")
        split = split.with_classes(classes, self.rename)
        self.source, self.dealt = split.source, split.dealt
        self._metainfo.update(labelled=split.labelled, dealt_from=split.dealt_from)
        objects, part = sum(split.class_counts().values()), f" ({split.dealt})" if split.dealt else ""
        self.summary = [f"{split.source}{part}: {len(split.records):,} images, {objects:,} objects"]
        self.summary += [f"  {line}" for line in summarise(split.problems)]
        for line in (*self.summary, *map(str, split.problems)):
            print_log(line, "current", logging.INFO)
        return [dict(img_id=index, record=record) for index, record in enumerate(split.records)]

    def full_init(self) -> None:
        super().full_init()
        for transform in self.pipeline.transforms:  # before workers fork, so that they share it
            if size := getattr(transform, "cached_size", None):
                self.cache(size)

    def cache(self, size: int) -> ImageCache:
        if size not in self._caches:
            records = [info["record"] for info in self.data_list]
            self._caches[size] = ImageCache(records, size, int(self.cache_gb * 2**30))
        return self._caches[size]

    def get_data_info(self, idx: int) -> dict:
        """The record, and the same in the form that MMDetection's transforms and tools read."""
        if not self._fully_initialized:
            self.full_init()
        info = self.data_list[idx]
        record: Record = info["record"]
        usable = record.select((record.kinds != Kind.FLAWED) & (record.kinds != Kind.REGION))
        rows = zip(usable.corners().tolist(), usable.labels.tolist(), usable.kinds.tolist())
        return dict(
            info,
            sample_idx=idx % len(self.data_list),
            img_path=str(record.path),
            width=record.width,
            height=record.height,
            instances=[dict(bbox=box, bbox_label=label, ignore_flag=int(kind != 0)) for box, label, kind in rows],
        )

    def __getitem__(self, idx: int | Ticket) -> dict:
        self._mosaic = True
        if isinstance(idx, Ticket):
            state = np.random.SeedSequence(idx.seed).generate_state(2)
            np.random.seed(state)
            random.seed(int(state[0]))
            self._mosaic, idx = idx.mosaic, idx.image
        return super().__getitem__(idx)

    def prepare_data(self, idx: int) -> Any:
        info = self.get_data_info(idx)
        return self.pipeline(info if self.test_mode else dict(info, dataset=self, mosaic=self._mosaic))
