"""Real training batches, the same for every contender."""

import aerodet  # before MMYOLO, which cannot be imported on mmcv-lite without it

# isort: split
from mmengine.registry import init_default_scope
from mmyolo.datasets import yolov5_collate
from mmyolo.registry import DATASETS

from aerodet.datasets.sampler import SampleIndex


def batches(data, count, batch_size, densest_of=1):
    """Collated 640² mosaics. With `densest_of`, each is the one with the most boxes among that many."""
    init_default_scope("mmyolo")
    dataset = DATASETS.build(
        dict(aerodet.load_config("yolov8_s_visdrone", data_root=data).train_dataloader.dataset, cache_gb=0)
    )

    def sample(number):
        seeds = range(number * densest_of, (number + 1) * densest_of)
        options = (dataset[SampleIndex.of(seed * 37 % len(dataset), (0, 0, seed), True)] for seed in seeds)
        return max(options, key=lambda option: len(option["data_samples"].gt_instances))

    return [yolov5_collate([sample(b * batch_size + i) for i in range(batch_size)]) for b in range(count)]
