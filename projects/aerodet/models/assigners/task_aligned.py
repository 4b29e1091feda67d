"""Task-aligned label assignment over the points inside each box, never over boxes × points.

B images, P points an image, K classes, G boxes in the whole batch, N positives. A *slot* is image·P + point.
"""

from typing import NamedTuple

import torch
from mmyolo.registry import TASK_UTILS
from torch import Tensor, nn

from aerodet.ops.boxes import ciou, iou
from aerodet.ops.grid import Grid

PAIRS_AT_ONCE = 1 << 18  # bounds memory however many and however large the boxes are


class BatchTruths(NamedTuple):
    """The labelled boxes of all images of a training batch."""

    images: Tensor  # (G,)
    labels: Tensor  # (G,)
    boxes: Tensor  # (G, 4)

    def take(self, rows: Tensor) -> "BatchTruths":
        return BatchTruths(*(column[rows] for column in self))


class Positives(NamedTuple):
    slots: Tensor  # (N,) rising
    truths: Tensor  # (N,) index of each one's box
    scores: Tensor  # (N,) the target of that box's class


def _bits(values: Tensor) -> Tensor:
    """Integers that sort as the non-negative float32 `values` do."""
    return values.view(torch.int32).long()


@TASK_UTILS.register_module()
class SparseTaskAlignedAssigner(nn.Module):
    """The rule and the arguments of MMYOLO's `BatchTaskAlignedAssigner`.

    Each box claims the `topk` points inside it with the highest non-zero score^alpha · overlap^beta. A point
    claimed twice goes to the box, of all that contain it, that its prediction overlaps most.
    `num_classes` is accepted for the sake of MMYOLO's configs; the scores give it.
    """

    def __init__(
        self,
        num_classes: int | None = None,
        topk: int = 10,
        alpha: float = 0.5,
        beta: float = 6.0,
        eps: float = 1e-9,
        use_ciou: bool = True,
    ) -> None:
        super().__init__()
        self.topk, self.alpha, self.beta = topk, alpha, beta
        self.eps, self.use_ciou = eps, use_ciou

    def overlap(self, pred_boxes: Tensor, truth_boxes: Tensor) -> Tensor:
        return (ciou if self.use_ciou else iou)(pred_boxes, truth_boxes).clamp(min=0)

    def reach(self, truth_boxes: Tensor, grid: Grid) -> Tensor:
        """Return the region whose points each box may claim."""
        return truth_boxes

    @torch.no_grad()
    def match(self, pred_boxes: Tensor, pred_scores: Tensor, grid: Grid, truths: BatchTruths) -> Positives:
        """Choose the points that learn each box.

        Args:
            pred_boxes: (B, P, 4) in pixels.
            pred_scores: (B, P, K) probabilities.
            grid: Where the P points lie.
            truths: The batch's labelled boxes.

        Returns:
            The positive points, each with its box and its class's target score.
        """
        _, points_per_image, classes = pred_scores.shape
        boxes, scores = pred_boxes.float().flatten(0, 1), pred_scores.flatten()
        truth_boxes = truths.boxes.float()

        def measure(slot: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
            overlap = self.overlap(boxes.index_select(0, slot), truth_boxes.index_select(0, truth))
            score = scores[slot * classes + truths.labels[truth]].float()
            return score.pow(self.alpha) * overlap.pow(self.beta), overlap

        # Per slot: the number of claims, one claimant, the best overlap, and the first box to reach it. Whatever
        # is reduced is a float32, which holds these counts exactly: Apple's MPS cannot reduce 64-bit integers.
        claims, most_overlap, closest = boxes.new_zeros(3, len(boxes))
        claimant = torch.zeros_like(claims, dtype=torch.long)
        regions = self.reach(truth_boxes, grid)
        for start, end in self._chunks(grid.count_inside(regions)):
            truth, point = grid.points_inside(regions[start:end])
            truth += start
            slot = truths.images[truth] * points_per_image + point
            metric, overlap = measure(slot, truth)
            live = (metric > 0).nonzero()[:, 0]
            slot, truth, metric, overlap = slot[live], truth[live], metric[live], overlap[live]
            before = most_overlap[slot]
            best = most_overlap.scatter_reduce_(0, slot, overlap, "amax")[slot]
            closest[slot] = torch.where(best > before, torch.inf, closest[slot])
            closest.scatter_reduce_(0, slot, torch.where(overlap == best, truth.float(), torch.inf), "amin")
            # Sort by box, and within a box by falling metric. `truth` already rises, so the sort leaves each box's
            # pairs where they were as a block, and a pair's distance from its block's start is its rank.
            order = torch.sort((truth << 32) - _bits(metric), stable=True).indices
            rank = torch.arange(len(truth), device=truth.device) - torch.searchsorted(truth, truth)
            top = order[rank < self.topk]
            claims.index_add_(0, slot[top], torch.ones_like(top, dtype=claims.dtype))
            claimant[slot[top]] = truth[top]

        slot = claims.nonzero()[:, 0]
        truth = torch.where(claims[slot] > 1, closest[slot].long(), claimant[slot])
        metric, overlap = measure(slot, truth)
        best_metric, best_overlap = (
            values.new_zeros(len(truth_boxes)).scatter_reduce_(0, truth, values, "amax")[truth]
            for values in (metric, overlap)
        )
        return Positives(slot, truth, metric * best_overlap / (best_metric + self.eps))

    @staticmethod
    def _chunks(counts: Tensor) -> list[tuple[int, int]]:
        sizes = (counts.cumsum(0) // PAIRS_AT_ONCE).unique_consecutive(return_counts=True)[1]
        ends = sizes.cumsum(0).tolist()
        return list(zip([0, *ends], ends))

    @torch.no_grad()
    def forward(
        self,
        pred_bboxes: Tensor,
        pred_scores: Tensor,
        priors: Tensor,
        gt_labels: Tensor,
        gt_bboxes: Tensor,
        pad_bbox_flag: Tensor,
    ) -> dict[str, Tensor]:
        """Return `match`'s result for every point, in the dense form that MMYOLO's own `YOLOv8Head` takes."""
        real = pad_bbox_flag[..., 0] > 0
        truths = BatchTruths(real.nonzero()[:, 0], gt_labels[real][:, 0].long(), gt_bboxes[real])
        slots, truth, scores = self.match(pred_bboxes, pred_scores, Grid.from_priors(priors), truths)
        shape, classes = pred_scores.shape[:2], pred_scores.shape[2]
        labels = slots.new_full((shape.numel(),), classes)
        labels[slots] = truths.labels[truth]
        boxes = gt_bboxes.new_zeros(shape.numel(), 4)
        boxes[slots] = truths.boxes[truth]
        targets = scores.new_zeros(shape.numel(), classes)
        targets[slots, labels[slots]] = scores
        return dict(
            assigned_labels=labels.view(shape),
            assigned_bboxes=boxes.view(*shape, 4),
            assigned_scores=targets.view(*shape, -1),
            fg_mask_pre_prior=(labels < classes).view(shape),
        )
