import pytest
import torch
from mmdet.models.task_modules import MlvlPointGenerator
from mmyolo.models.task_modules.assigners import BatchTaskAlignedAssigner
from mmyolo.models.task_modules.assigners.utils import select_candidates_in_gts
from torch.testing import assert_close

from aerodet.models import SparseTaskAlignedAssigner
from aerodet.models.assigners import task_aligned
from aerodet.ops.grid import Grid
from helpers import python, random_boxes

STRIDES = (4, 8, 16, 32)
SIZES = [(64 // stride, 96 // stride) for stride in STRIDES]
PRIORS = torch.cat(MlvlPointGenerator(STRIDES).grid_priors(SIZES, device="cpu", with_stride=True))
ARGS = dict(num_classes=4, topk=10, alpha=0.5, beta=6.0, eps=1e-9)


class WellDefined(BatchTaskAlignedAssigner):
    """MMYOLO's assigner, but a point goes only to a box that it lies in, and never for a metric of zero."""

    def get_pos_mask(self, pred_bboxes, pred_scores, priors, gt_labels, gt_bboxes, *args):
        mask, metric, overlaps = super().get_pos_mask(
            pred_bboxes, pred_scores, priors, gt_labels, gt_bboxes, *args
        )
        return mask * (metric > 0), metric, overlaps * select_candidates_in_gts(priors, gt_bboxes)


def inputs(boxes):
    reach = torch.rand(boxes.shape[0], len(PRIORS), 4) * 3 * PRIORS[:, 2:3]
    pred = torch.cat([PRIORS[:, :2] - reach[..., :2], PRIORS[:, :2] + reach[..., 2:]], -1)
    flags = (torch.rand(*boxes.shape[:2], 1) > 0.2).float()
    flags[1] = 0
    labels = torch.randint(4, flags.shape).float()
    return pred, torch.rand(boxes.shape[0], len(PRIORS), 4), PRIORS, labels, boxes * flags, flags


@pytest.mark.parametrize("seed", range(6))
def test_crowded_boxes_get_mmyolos_targets(seed, monkeypatch):
    torch.manual_seed(seed)
    monkeypatch.setattr(task_aligned, "PAIRS_AT_ONCE", 300 if seed % 2 else 10**6)
    boxes = random_boxes(3 * 40, 96, 64, 1, 50).view(3, 40, 4)
    args = inputs(boxes.round() if seed > 3 else boxes)
    expected = WellDefined(use_ciou=seed % 3 > 0, **ARGS)(*args)
    got = SparseTaskAlignedAssigner(use_ciou=seed % 3 > 0, **ARGS)(*args)
    positive = expected["fg_mask_pre_prior"]
    assert positive.sum() > 200 and torch.equal(got["fg_mask_pre_prior"], positive)
    assert_close(got["assigned_scores"], expected["assigned_scores"])
    for key in ("assigned_labels", "assigned_bboxes"):
        assert torch.equal(got[key][positive], expected[key][positive])


def test_separate_boxes_get_the_targets_of_the_unchanged_assigner():
    args = inputs(
        torch.tensor([[2.0, 3, 30, 28], [40, 5, 90, 30], [10, 35, 21, 44], [50, 36, 80, 62]]).repeat(3, 1, 1)
    )
    expected = BatchTaskAlignedAssigner(use_ciou=True, **ARGS)(*args)["assigned_scores"]
    assert expected.max() > 0.3
    assert_close(SparseTaskAlignedAssigner(**ARGS)(*args)["assigned_scores"], expected)


def test_the_grid_lists_exactly_the_points_inside():
    boxes = torch.cat([random_boxes(100, 120, 80, 0, 70) - 10, random_boxes(100, 96, 64).round()])
    grid = Grid(SIZES, STRIDES, boxes.device)
    expected = select_candidates_in_gts(PRIORS[:, :2], boxes[None])[0].nonzero()
    assert torch.equal(torch.stack(grid.points_inside(boxes), 1), expected)
    assert torch.equal(torch.cat(grid.locate(torch.arange(len(PRIORS))), 1), PRIORS[:, :3])


def test_3000_boxes_an_image_take_little_memory():
    megabytes = python("""
import resource, torch
from aerodet.models.assigners.task_aligned import Grid, SparseTaskAlignedAssigner, BatchTruths
grid = Grid([(640 // s,) * 2 for s in (4, 8, 16, 32)], (4, 8, 16, 32), "cpu")
centres, _ = grid.locate(torch.arange(34000))
pred, scores = torch.cat([centres - 20, centres + 20], 1).repeat(4, 1, 1), torch.rand(4, 34000, 10)
corner = torch.rand(12000, 2) * 560
truths = BatchTruths(torch.arange(12000) // 3000, torch.randint(10, (12000,)), torch.cat([corner, corner + 80], 1))
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
assert len(SparseTaskAlignedAssigner(10).match(pred, scores, grid, truths).slots) > 12000
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) // 1024)
""")
    assert int(megabytes) < 300
