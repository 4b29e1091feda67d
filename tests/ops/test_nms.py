import numpy as np
import pytest
import torch

from aerodet.ops import batch_nms
from aerodet.ops.boxes import iou
from aerodet.ops.device_forms import forms_of
from aerodet.ops.nms import Found, Selection, into_image, select
from helpers import random_boxes


@pytest.mark.parametrize("multi_label", [True, False])
@pytest.mark.parametrize(("limit", "pool"), [(5, None), (25, 600), (None, None), (500, 100)])
def test_stopping_early_keeps_what_full_suppression_keeps(limit, pool, multi_label):
    boxes, scores = random_boxes(300, 30, 20, 20, 30), torch.rand(300, 3)
    clash, kept = iou(boxes[:, None], boxes) > 0.4, []
    candidates = [
        (score, point, label)
        for point, row in enumerate(scores.tolist())
        for label, score in enumerate(row)
        if score > 0.2 and (multi_label or score == max(row))
    ]
    for score, point, label in sorted(candidates, reverse=True)[:pool]:
        if not any(clash[point, other] for _, other, same in kept if same == label):
            kept.append((score, point, label))
    got = select(boxes.numpy(), scores.numpy(), Selection(0.2, 0.4, multi_label, limit, pool))
    assert list(zip(got.scores.tolist(), got.boxes.tolist(), got.labels.tolist())) == [
        (score, boxes[point].tolist(), label) for score, point, label in kept[:limit]
    ]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("multi_label", [True, False])
@pytest.mark.parametrize(("limit", "pool"), [(5, None), (25, 600), (None, None), (500, 100)])
@pytest.mark.parametrize("conf", [0.2, 1.0])
def test_a_gpus_batch_keeps_what_each_image_keeps(conf, limit, pool, multi_label, device, monkeypatch):
    pytest.importorskip("torchvision.ops")
    monkeypatch.setattr(batch_nms, "BOXES_AT_ONCE", 250)
    images = torch.tensor([0, 1, 3, 4])[torch.multinomial(torch.tensor([20.0, 1, 30, 9]), 700, replacement=True)]
    points = batch_nms.Points(images, random_boxes(700, 30, 20, 20, 30) - 20, torch.rand(700, 3))
    rules = Selection(conf, 0.4, multi_label, limit, pool)
    with forms_of("cuda"):
        got = batch_nms.select_batch(batch_nms.Points(*(column.to(device) for column in points)), 6, rules)
    assert [len(found.scores) > 0 for found in got] == [conf < 1 and image in images for image in range(6)]
    for found, candidates in zip(got, points.by_image(6), strict=True):
        np.testing.assert_equal(found, select(*candidates, rules))


def test_boxes_return_to_the_image_and_those_in_the_padding_go():
    found = Found(np.array([[-4.0, 2, 20, 40], [5, 33, 9, 39]]), np.array([0.9, 0.8]), np.array([1, 2]))
    inside = into_image(found, (0.5, 0.25), (100, 128))
    assert inside.boxes.tolist() == [[0, 8, 40, 128]] and inside.labels.tolist() == [1]
