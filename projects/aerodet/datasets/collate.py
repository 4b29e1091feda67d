"""Batches that keep their ignored regions."""

from collections.abc import Sequence

import torch
from mmengine.dataset import COLLATE_FUNCTIONS
from mmyolo.datasets import yolov5_collate

from aerodet.datasets.records import NO_CLASS


@COLLATE_FUNCTIONS.register_module()
def collate_with_ignored(samples: Sequence[dict]) -> dict:
    """Return MMYOLO's batch, with a row of the label −1 for each box in which nothing is to be learnt."""
    batch = yolov5_collate(samples)
    rows = [batch["data_samples"]["bboxes_labels"]]
    for image, sample in enumerate(samples):
        boxes = sample["data_samples"].ignored_instances.bboxes.tensor
        rows.append(torch.cat([boxes.new_tensor([image, NO_CLASS]).expand(len(boxes), 2), boxes], dim=1))
    batch["data_samples"]["bboxes_labels"] = torch.cat(rows)
    return batch
