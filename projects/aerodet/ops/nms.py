"""Non-maximum suppression that stops once it has enough boxes."""

from collections.abc import Callable

import torch
from mmcv.ops import batched_nms
from torch import Tensor


def best_survivors(
    boxes_of: Callable[[Tensor], Tensor], scores: Tensor, labels: Tensor, nms_cfg: dict, limit: int, pool: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Boxes, scores and labels of the `limit` best survivors among the `pool` best candidates.

    A box is only ever suppressed by a better one, so the survivors of a prefix of the ranking are final.
    The prefix grows until it holds enough, and `boxes_of` is asked for that prefix's boxes alone.
    """
    order = _best(scores, pool)
    count = 4 * limit if nms_cfg.get("type", "nms") == "nms" else pool  # soft NMS reorders
    while True:
        chosen = order[:count]
        boxes = boxes_of(chosen)
        if not len(chosen):
            return boxes, scores[chosen], labels[chosen]
        kept, keep = batched_nms(boxes, scores[chosen], labels[chosen], {"split_thr": 1000, **nms_cfg})
        if len(keep) >= limit or count >= len(order):
            return kept[:limit, :4], kept[:limit, 4], labels[chosen[keep[:limit]]]
        count *= 3


def _best(scores: Tensor, count: int) -> Tensor:
    if len(scores) > count:
        return torch.topk(scores, count).indices
    return torch.sort(scores, descending=True, stable=True).indices
