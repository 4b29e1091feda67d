"""The MMDetection data set over any reader's records."""

import logging
import random
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.datasets import BaseDetDataset
from mmengine.logging import print_log
from mmyolo.registry import DATASETS

from aerodet.datasets.cache import ImageCache
from aerodet.datasets.records import Kind, Record
from aerodet.datasets.sampler import Ticket
from aerodet.datasets.source import Source
from aerodet.media.drawing import palette


@DATASETS.register_module()
class AerialDataset(BaseDetDataset):
    """One split below `data_root`, with the classes of `metainfo`. It also takes the arguments of `Source`.

    Args:
        cache_gb: The most memory for decoded training images.
    """

    def __init__(self, cache_gb: float = 6, **kwargs: Any) -> None:
        self.source, self.cache_gb = Source(**Source.keys_of(kwargs)), cache_gb
        kwargs = {key: value for key, value in kwargs.items() if not hasattr(self.source, key)}
        self.caches: dict[int | None, ImageCache] = {}
        super().__init__(serialize_data=False, **kwargs)
        if "classes" in self._metainfo:
            self._metainfo.setdefault("palette", palette(len(self._metainfo["classes"])))

    def load_data_list(self) -> list[dict]:
        split = self.source.read(Path(self.data_root), self._metainfo.get("classes"), self.test_mode)
        self.origin, self.dealt, self.summary = split.source, split.made_by, split.summary()
        self._metainfo.update(classes=split.classes, labelled=split.labelled)
        for line in (*self.summary, *map(str, split.problems)):
            print_log(line, "current", logging.INFO)
        return [dict(img_id=index, record=record) for index, record in enumerate(split.records)]

    def full_init(self) -> None:
        super().full_init()
        for transform in self.pipeline.transforms:  # before workers fork, so that they share it
            if hasattr(transform, "cached_size"):
                self.cache(transform.cached_size)

    def cache(self, size: int | None) -> ImageCache:
        if size not in self.caches:
            records = [info["record"] for info in self.data_list]
            self.caches[size] = ImageCache(records, size, int(self.cache_gb * 2**30))
        return self.caches[size]

    def get_data_info(self, idx: int, with_instances: bool = True) -> dict:
        """The record, and the same in the form that MMDetection's transforms and tools read."""
        if not self._fully_initialized:
            self.full_init()
        info = self.data_list[idx]
        record: Record = info["record"]
        instances = []
        if with_instances:
            usable = record.select((record.kinds != Kind.FLAWED) & (record.kinds != Kind.REGION))
            rows = zip(usable.corners().tolist(), usable.labels.tolist(), usable.kinds.tolist())
            instances = [dict(bbox=box, bbox_label=label, ignore_flag=int(kind != 0)) for box, label, kind in rows]
        return dict(
            info,
            sample_idx=idx % len(self.data_list),
            img_path=str(record.path),
            width=record.width,
            height=record.height,
            instances=instances,
            **({} if self.test_mode else dict(dataset=self)),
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
        reads_records = any(hasattr(first, "cached_size") for first in self.pipeline.transforms[:1])
        info = self.get_data_info(idx, not reads_records)
        return self.pipeline(info if self.test_mode else dict(info, mosaic=self._mosaic))
