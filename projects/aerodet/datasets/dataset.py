"""The MMDetection data set over any reader's records."""

import logging
import random
from typing import Any

import numpy as np
from mmdet.datasets import BaseDetDataset
from mmengine.logging import print_log
from mmyolo.registry import DATASETS

from aerodet.datasets.cache import ImageCache
from aerodet.datasets.layout import read_split
from aerodet.datasets.records import Kind, Record, raise_errors, summarise
from aerodet.datasets.sampler import Ticket
from aerodet.errors import AerodetError
from aerodet.inference.drawing import palette


@DATASETS.register_module()
class AerialDataset(BaseDetDataset):
    """One split below `data_root`, with the classes of `metainfo`, matched by name.

    Args:
        cache_gb: The most memory for decoded training images.
    """

    def __init__(self, split: str, cache_gb: float = 6, **kwargs: Any) -> None:
        self.split, self.cache_gb = split, cache_gb
        self._caches: dict[int, ImageCache] = {}
        super().__init__(serialize_data=False, **kwargs)
        if "classes" in self._metainfo:
            self._metainfo.setdefault("palette", palette(len(self._metainfo["classes"])))

    def load_data_list(self) -> list[dict]:
        split = read_split(self.data_root, self.split, only_one_will_do=self.test_mode)
        raise_errors(split.problems)
        classes = self._metainfo.setdefault("classes", split.classes)
        if unknown := [name for name in classes if name not in split.classes]:
            raise AerodetError(f"{split.source}: has no class {unknown[0]!r}, only {', '.join(split.classes)}")
        if not split.labelled:
            raise AerodetError(f"{split.source}: has no annotations folder")
        split = split.with_classes(classes)
        objects = sum(split.class_counts().values())
        self.summary = [f"{split.source}: {len(split.records):,} images, {objects:,} objects"]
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
            idx, self._mosaic = idx.image, idx.mosaic
        return super().__getitem__(idx)

    def prepare_data(self, idx: int) -> Any:
        info = self.get_data_info(idx)
        return self.pipeline(info if self.test_mode else dict(info, dataset=self, mosaic=self._mosaic))
