"""The MMDetection data set over any reader's records."""

import logging
import random
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from mmdet.datasets import BaseDetDataset
from mmengine.dataset import ConcatDataset
from mmengine.logging import print_log
from mmyolo.registry import DATASETS

from aerodet.datasets.cache import ImageCache
from aerodet.datasets.quick_steps import quicken
from aerodet.datasets.records import Kind, Record, Split
from aerodet.datasets.sampler import SampleIndex
from aerodet.datasets.source import Source, data_roots
from aerodet.datasets.transforms import CachedTransform
from aerodet.media.drawing import palette


@DATASETS.register_module()
class AerialDataset(BaseDetDataset):
    """One split below `data_root`, with the classes of `metainfo`. It also takes the arguments of `Source`.

    Args:
        data_root: A folder, or several.
        cache_gb, disk_cache_gb: The most memory for decoded training images, and the most disk for the rest.
        chosen: Gives the split, where a run has chosen its images already. It is a function because MMEngine
            copies a config's values.
    """

    def __init__(
        self,
        data_root: Any = "",
        cache_gb: float = 6,
        disk_cache_gb: float = 200,
        chosen: Callable[[], Split] | None = None,
        **kwargs: Any,
    ) -> None:
        self.source, self.roots, self.cache_gb = Source.of(kwargs), data_roots(data_root), cache_gb
        self.disk_cache_gb = disk_cache_gb
        self.split = chosen() if chosen else None
        self.caches: dict[int | None, ImageCache] = {}
        self._mosaic_open = torch.ones((), dtype=torch.bool).share_memory_()  # with the loader's workers
        kwargs = {key: value for key, value in kwargs.items() if not hasattr(self.source, key)}
        super().__init__(data_root=str(self.roots[0]), **{**kwargs, "serialize_data": False})
        quicken(self.pipeline.transforms)
        if "classes" in self._metainfo:
            self._metainfo.setdefault("palette", palette(len(self._metainfo["classes"])))

    def load_data_list(self) -> list[dict]:
        split = self.split or self.source.read(self.roots, self._metainfo.get("classes"), self.test_mode)
        self._metainfo.update(classes=split.classes, labelled=split.labelled)
        for line in (*split.summary(), *map(str, split.problems)):
            print_log(line, "current", logging.INFO)
        return [dict(img_id=index, record=record) for index, record in enumerate(split.records)]

    def filter_data(self) -> list[dict]:
        """Return the images that pass MMDetection's `filter_cfg`, which has `filter_empty_gt` and `min_size`."""
        rules = {} if self.test_mode else self.filter_cfg or {}

        def passes(record: Record) -> bool:
            if rules.get("filter_empty_gt") and not (record.kinds == Kind.OBJECT).any():
                return False
            return min(record.width, record.height) >= rules.get("min_size", 0)

        return [info for info in self.data_list if passes(info["record"])]

    def full_init(self) -> None:
        super().full_init()
        for transform in self.pipeline.transforms:  # before workers fork, so that they share it
            if isinstance(transform, CachedTransform):
                self.cache(transform.cached_size)

    def set_mosaic(self, on: bool) -> None:
        """Turn mosaic on or off, for samples whose index does not say itself which."""
        self._mosaic_open.fill_(on)

    def cache(self, size: int | None) -> ImageCache:
        if size not in self.caches:
            records = [info["record"] for info in self.data_list]
            self.caches[size] = ImageCache(
                records, size, int(self.cache_gb * 2**30), int(self.disk_cache_gb * 2**30)
            )
        return self.caches[size]

    def get_data_info(self, idx: int, with_instances: bool = True) -> dict:
        """Return the record, and the same in the form that MMDetection's transforms and tools read."""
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

    def __getitem__(self, idx: int) -> dict:
        if isinstance(idx, SampleIndex):
            state = np.random.SeedSequence(idx.seed).generate_state(2)
            np.random.seed(state)
            random.seed(int(state[0]))
        return super().__getitem__(idx)

    def prepare_data(self, idx: int) -> Any:
        reads_records = any(isinstance(first, CachedTransform) for first in self.pipeline.transforms[:1])
        info = self.get_data_info(int(idx), with_instances=not reads_records)
        if not self.test_mode:
            info["mosaic"] = idx.mosaic if isinstance(idx, SampleIndex) else bool(self._mosaic_open)
            info["batch_draw"] = idx.batch_draw if isinstance(idx, SampleIndex) else None
            info["batch_has_mosaic"] = isinstance(idx, SampleIndex) and idx.batch_has_mosaic
        return self.pipeline(info)


def aerial_datasets_in(dataset: Any) -> list[AerialDataset]:
    """Return `dataset` if it is aerodet's, or those inside it if it is one of MMEngine's wrappers."""
    if isinstance(dataset, AerialDataset):
        return [dataset]
    if isinstance(dataset, ConcatDataset):
        return [inner for each in dataset.datasets for inner in aerial_datasets_in(each)]
    wrapped = vars(dataset).get("dataset", vars(dataset).get("_dataset"))
    return [] if wrapped is None else aerial_datasets_in(wrapped)
