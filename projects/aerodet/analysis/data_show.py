"""Pictures of a data set's labels, and of the samples that training makes from them."""

from pathlib import Path
from typing import Any

import numpy as np
from mmengine.registry import DefaultScope
from mmyolo.registry import DATASETS

from aerodet.datasets.layout import discover, reading_once
from aerodet.datasets.record_images import read_record_image
from aerodet.datasets.records import Kind, evenly_spread
from aerodet.datasets.sampler import SampleIndex
from aerodet.media.drawing import annotate
from aerodet.media.images import write_image
from aerodet.spec.config import complete, read_config


def show(config: str, out: Path, count: int, split: str | None, options: dict[str, Any]) -> int:
    """Write `labels/NAME.jpg` and `augmented/N.jpg` for `count` images, evenly spread; return how many."""
    with reading_once(), DefaultScope.overwrite_default_scope("mmyolo"):
        cfg = complete(read_config(config), [options], "train").cfg
        splits = discover(options["data_root"], options.get("data_format")).splits
        shown = split or (splits[0] if len(splits) == 1 else "train")
        whole = dict(whole=True) if len(splits) == 1 and not split else {}
        dataset = DATASETS.build(dict(cfg["train_dataloader"]["dataset"], split=shown, cache_gb=0, **whole))
    classes = dataset.metainfo["classes"]
    chosen = evenly_spread(len(dataset), count)
    for number, index in enumerate(chosen):
        record = dataset.get_data_info(index)["record"]
        labels = np.where(record.kinds == Kind.OBJECT, record.labels, len(classes))
        picture = annotate(read_record_image(record), record.corners(), labels, [*classes, "ignored"])
        write_image(out / "labels" / f"{number:02d}_{Path(record.name).name}.jpg", picture)
        sample = dataset[SampleIndex.of(index, (0, 0, number), True)]
        truth = sample["data_samples"].gt_instances
        image = sample["inputs"].permute(1, 2, 0).numpy()
        write_image(
            out / "augmented" / f"{number:02d}.jpg",
            annotate(image, truth.bboxes.numpy(), truth.labels.numpy(), classes),
        )
    return len(chosen)
