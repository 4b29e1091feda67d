"""A YOLOv8 head's outputs before suppression: a box and class scores at each point.

The branches are called directly where that is exact, and otherwise the head runs through its own `forward`.
B images, P points an image, K classes, R bins a box side.
"""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.task_modules.prior_generators import MlvlPointGenerator
from mmyolo.models.dense_heads import YOLOv8Head, YOLOv8HeadModule
from mmyolo.models.task_modules.coders import DistancePointBBoxCoder
from torch import Tensor

from aerodet.accel.stock import has_hooks, inherits
from aerodet.models.heads.attending_module import AttendingHeadModule
from aerodet.models.heads.patches import branch_at
from aerodet.ops.batch_nms import Points


def flatten_levels(maps: Sequence[Tensor]) -> Tensor:
    """Return each level's (B, channels, H, W) as one (B, P, channels), in float32 or better."""
    joined = torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps], dim=1)
    return joined.to(torch.promote_types(joined.dtype, torch.float32))


def around(centres: Tensor, distances: Tensor) -> Tensor:
    """Return the boxes of (..., 2) points and their (..., 4) distances to the left, top, right and bottom."""
    return torch.cat([centres - distances[..., :2], centres + distances[..., 2:]], dim=-1)


def _mean_bins(bins: Tensor, values: Tensor) -> Tensor:
    """(..., R, N) logits to (..., 1, N) means. A softmax along the last axis, of only R, vectorises poorly."""
    return values.to(bins.dtype)[None] @ bins.softmax(-2)


def side_distances(sides: Tensor, values: Tensor) -> Tensor:
    """Return the (..., 4) distances in strides, from (..., 4·R) logits over bins of the (R,) `values`."""
    return _mean_bins(sides.reshape(-1, len(values)).T, values).reshape(*sides.shape[:-1], 4)


def has_plain_geometry(head: YOLOv8Head) -> bool:
    """Return whether the head's points are the cells' centres, and its boxes their distances to the sides."""
    generator = head.prior_generator
    return (
        type(generator) is MlvlPointGenerator
        and generator.offset == 0.5
        and type(head.bbox_coder) is DistancePointBBoxCoder
    )


def can_call_branches(head: YOLOv8Head) -> bool:
    """Return whether calling the head's class and box branches gives exactly what its `forward` would."""
    module = head.head_module
    return (
        inherits(head, "forward", YOLOv8Head)
        and inherits(module, "forward", YOLOv8HeadModule, AttendingHeadModule)
        and inherits(module, "forward_single", YOLOv8HeadModule)
        and not has_hooks(head)
        and not has_hooks(module)
        and module.reg_max > 1
        and has_plain_geometry(head)
    )


def branch_inputs(head: YOLOv8Head, feats: Sequence[Tensor]) -> Sequence[Tensor]:
    """Return the maps that the branches read, from the neck's."""
    module = head.head_module
    return module.attend(feats) if isinstance(module, AttendingHeadModule) else feats


def _levels(head: YOLOv8Head, feats: Sequence[Tensor]) -> zip:
    module = head.head_module
    return zip(branch_inputs(head, feats), module.cls_preds, module.reg_preds, head.featmap_strides, strict=True)


def _centres(level: Tensor) -> Tensor:
    """(H·W, 2) as x, y, in cells."""
    rows, columns = (torch.arange(side, device=level.device) + 0.5 for side in level.shape[2:])
    return torch.stack(torch.meshgrid(rows, columns, indexing="ij")[::-1], dim=-1).reshape(-1, 2)


def _through_forward(head: YOLOv8Head, feats: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    logits, distances = head(feats)[:2]
    if has_plain_geometry(head):
        centres = [_centres(level) * stride for level, stride in zip(logits, head.featmap_strides)]
    else:
        centres = head.prior_generator.grid_priors([level.shape[2:] for level in logits], device=logits[0].device)
    strides = [torch.full_like(level[:, 0], stride) for level, stride in zip(centres, head.featmap_strides)]
    boxes = head.bbox_coder.decode(torch.cat(centres)[None], flatten_levels(distances), torch.cat(strides))
    return boxes, flatten_levels(logits).sigmoid()


def all_points(head: YOLOv8Head, feats: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Return every point's box (B, P, 4) and class scores (B, P, K), traceable for any batch and image size."""
    if not can_call_branches(head):
        return _through_forward(head, feats)
    module, boxes, scores = head.head_module, [], []
    for feat, classify, regress, stride in _levels(head, feats):
        sides = regress(feat)
        distances = _mean_bins(sides.flatten(2).unflatten(1, (4, module.reg_max)), module.proj)
        boxes.append(around(_centres(sides), distances.flatten(2).transpose(1, 2)) * stride)
        scores.append(flatten_levels([classify(feat)]).sigmoid())
    return torch.cat(boxes, dim=1), torch.cat(scores, dim=1)


@torch.no_grad()
def points_above(head: YOLOv8Head, feats: Sequence[Tensor], conf: float) -> Points:
    """Return the points with a score above `conf`. Boxes are decoded in float32, even under autocast."""
    if not can_call_branches(head):
        boxes, scores = _through_forward(head, feats)
        image, point = (scores.amax(-1) > conf).nonzero(as_tuple=True)
        return Points(image, boxes[image, point], scores[image, point])
    levels = []
    for feat, classify, regress, stride in _levels(head, feats):
        logits = classify(feat).permute(0, 2, 3, 1).float()
        image, y, x = (logits.amax(-1).sigmoid() > conf).nonzero(as_tuple=True)
        sides = branch_at(regress, feat, image, y, x).float()
        with torch.autocast(feat.device.type, enabled=False):
            distances = side_distances(sides, head.head_module.proj)
        boxes = around(torch.stack([x, y], dim=1) + 0.5, distances) * stride
        levels.append((image, boxes, logits[image, y, x].sigmoid()))
    return Points(*(torch.cat(column) for column in zip(*levels)))


def own_postprocessing(head: YOLOv8Head) -> str | None:
    """Return the name of what makes the head's detections other than plain NMS over its points, or None."""
    for method in ("predict_by_feat", "_bbox_post_process"):
        if not inherits(head, method, YOLOv8Head):
            return f"{type(head).__name__}.{method}"
    cfg: dict[str, Any] = head.test_cfg or {}
    for key, value in cfg.get("nms", {}).items():
        if key != "iou_threshold" and (key, value) != ("type", "nms"):
            return f"model.test_cfg.nms.{key}={value}"
    if cfg.get("yolox_style"):
        return "model.test_cfg.yolox_style"
    if cfg.get("min_bbox_size", -1) > 0:
        return "model.test_cfg.min_bbox_size"
    return None
