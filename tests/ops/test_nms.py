import pytest
import torch

from aerodet.ops.boxes import iou
from aerodet.ops.nms import best_survivors
from helpers import random_boxes


@pytest.mark.parametrize(("limit", "pool"), [(5, 600), (25, 600), (500, 600), (500, 100)])
def test_stopping_early_keeps_what_full_suppression_keeps(limit, pool):
    boxes, scores, labels = random_boxes(600, 30, 20, 20, 30), torch.rand(600), torch.randint(3, (600,))
    clash = (iou(boxes[:, None], boxes) > 0.4) & (labels[:, None] == labels)
    kept = []
    for index in scores.argsort(descending=True)[:pool].tolist():
        if not clash[index, kept].any():
            kept.append(index)
    got = best_survivors(boxes.__getitem__, scores, labels, dict(type="nms", iou_threshold=0.4), limit, pool)
    for column, full in zip(got, (boxes, scores, labels)):
        assert torch.equal(column, full[kept[:limit]])
