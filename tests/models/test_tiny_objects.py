import math

import pytest
import torch
from torch.testing import assert_close

from aerodet.models import SparseTaskAlignedAssigner, TinyObjectAssigner
from aerodet.models.assigners.task_aligned import BatchTruths
from aerodet.ops.boxes import wasserstein_similarity
from aerodet.ops.grid import Grid
from helpers import model_of, random_boxes, training_batch


def test_nwd_equals_its_formula():
    first, second = random_boxes(20, 30, 20), random_boxes(20, 30, 20)
    as_gaussian = [torch.cat([b[:, :2] + b[:, 2:], b[:, 2:] - b[:, :2]], 1) / 2 for b in (first, second)]
    expected = [math.exp(-math.dist(a, b) / 12.8) for a, b in zip(*(each.tolist() for each in as_gaussian))]
    assert_close(wasserstein_similarity(first, second, 12.8), torch.tensor(expected))


@pytest.mark.parametrize("seed", range(5))
def test_every_separate_object_gets_a_positive(seed):
    torch.manual_seed(seed)
    grid = Grid([(16, 24), (8, 12)], [4, 8], torch.device("cpu"))
    cells = torch.cartesian_prod(torch.arange(6), torch.arange(4)).repeat(2, 1) * 16 + 4
    boxes = random_boxes(48, 8, 8, 0.5, 3) + cells.repeat(1, 2)
    truths = BatchTruths(torch.arange(48) // 24, torch.zeros(48, dtype=torch.long), boxes)
    centres, strides = grid.locate(torch.arange(480))
    guess = torch.cat([centres - strides, centres + strides], 1).expand(2, -1, -1), torch.full((2, 480, 1), 0.01)
    found = TinyObjectAssigner().match(*guess, grid, truths)
    assert len(found.truths[found.scores > 0.1].unique()) == 48
    assert len(SparseTaskAlignedAssigner().match(*guess, grid, truths).truths.unique()) < 24


@torch.no_grad()
def test_the_first_boxes_are_small():
    model = model_of("aerodet_n_visdrone").eval()
    boxes, _ = model.bbox_head.dense(model.extract_feat(torch.rand(1, 3, 64, 96)))
    assert (boxes[0, :384, 2:] - boxes[0, :384, :2]).mean().item() == pytest.approx(8 / math.expm1(0.5), rel=0.05)


def test_an_ignored_region_has_no_gradient_but_at_its_objects():
    head = model_of("aerodet_n_visdrone", **{"model.bbox_head.ignore_regions": True}).bbox_head
    grid = Grid([(16, 24), (8, 12), (4, 6)], [4, 8, 16], torch.device("cpu"))
    logits, sides = torch.randn(2, 504, 10, requires_grad=True), -torch.arange(16.0).repeat(2, 504, 4)
    truths = BatchTruths(
        torch.tensor([1, 1]), torch.tensor([-1, 3]), torch.tensor([[0.0, 0, 48, 32], [8, 8, 16, 16]])
    )
    (grad,) = torch.autograd.grad(head._loss(logits, sides, grid, truths)["loss_cls"], logits)
    x, y = grid.locate(torch.arange(504))[0].T
    counted = ~((x < 48) & (y < 32)) | ((x > 8) & (x < 16) & (y > 8) & (y < 16))
    assert grad[0].all() and torch.equal(grad[1].any(-1), counted)


def test_a_timm_backbone_starts_from_its_file(tmp_path):
    import timm

    torch.save((source := timm.create_model("resnet18")).state_dict(), tmp_path / "imagenet.pth")
    model = model_of("aerodet_r18_visdrone", **{"model.backbone.pretrained": str(tmp_path / "imagenet.pth")})
    assert torch.equal(model.backbone.body.layer3[1].conv2.weight, source.layer3[1].conv2.weight)
    assert sum(model.loss(*training_batch()).values()).isfinite()
