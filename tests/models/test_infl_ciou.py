import math

import pytest
import torch

from aerodet.models import INFLCIoULoss
from aerodet.models.losses.infl_ciou import infl_ciou_loss
from helpers import random_boxes


def by_hand(a, b, ratio, form):
    (ax, ay, aw, ah), (bx, by, bw, bh) = (((x + u) / 2, (y + v) / 2, u - x, v - y) for x, y, u, v in (a, b))

    def iou(r):
        across = min(ax + aw * r / 2, bx + bw * r / 2) - max(ax - aw * r / 2, bx - bw * r / 2)
        down = min(ay + ah * r / 2, by + bh * r / 2) - max(ay - ah * r / 2, by - bh * r / 2)
        shared = max(across, 0) * max(down, 0)
        return shared / ((aw * ah + bw * bh) * r * r - shared)

    diagonal = (max(a[2], b[2]) - min(a[0], b[0])) ** 2 + (max(a[3], b[3]) - min(a[1], b[1])) ** 2
    v = 4 / math.pi**2 * (math.atan(bw / bh) - math.atan(aw / ah)) ** 2
    penalties = ((ax - bx) ** 2 + (ay - by) ** 2) / diagonal + v * v / (1 - iou(1) + v)
    focaler = min(max((iou(ratio) - 0.2) / 0.6, 0), 1)
    return 1 - iou(1) + penalties + iou(ratio) - focaler if form == "printed" else 1 - focaler + penalties


def test_a_shifted_square():
    target = torch.tensor([[0.0, 0, 10, 10]]).repeat(3, 1)
    pred = target + torch.tensor([1.0, 3, 6])[:, None] * torch.tensor([1, 0, 1, 0])
    assert infl_ciou_loss(pred, target).tolist() == pytest.approx([0.0325, 0.4283, 0.9622], abs=1e-4)


@pytest.mark.parametrize("form", ["printed", "monotone"])
@pytest.mark.parametrize("ratio", [0.8, 1.2])
def test_random_boxes_follow_the_equations(form, ratio):
    pred, target = random_boxes(200, 20, 15, 10, 30), random_boxes(200, 20, 15, 10, 30)
    expected = [by_hand(a, b, ratio, form) for a, b in zip(pred.tolist(), target.tolist())]
    assert infl_ciou_loss(pred, target, ratio, form=form).tolist() == pytest.approx(expected, abs=1e-5)
    weight = torch.rand(200, 1)
    loss = INFLCIoULoss(ratio, form=form, loss_weight=2)(pred, target, weight)
    assert loss.item() == pytest.approx(2 * float(weight[:, 0] @ torch.tensor(expected)), rel=1e-5)


def test_tiny_half_precision_boxes_and_no_boxes():
    pred = torch.tensor([[0, 0, 1e-3, 1e-3], [5, 5, 5.01, 5.01]], dtype=torch.half, requires_grad=True)
    loss = infl_ciou_loss(pred, torch.tensor([[0, 0, 0.25, 0.5], [4, 4, 6, 6]]))
    loss.sum().backward()
    assert loss.dtype == torch.float32 and loss.isfinite().all() and pred.grad.isfinite().all()
    assert INFLCIoULoss()(torch.zeros(0, 4), torch.zeros(0, 4), torch.zeros(0, 1)) == 0
