"""YOLOv8's head, doing box work only at the points that need it.

B images, P points an image, K classes, R bins a box side.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import get_box_tensor
from mmengine.dist import get_world_size
from mmengine.structures import InstanceData
from mmyolo.models.dense_heads import YOLOv8Head
from mmyolo.registry import MODELS
from torch import Tensor

from aerodet.models.assigners.task_aligned import Truths
from aerodet.models.heads.patches import branch_at
from aerodet.ops.grid import Grid, grid_of
from aerodet.ops.nms import Selection, into_image, select


def _flatten(maps: Sequence[Tensor]) -> Tensor:
    """(B, P, channels) in float32"""
    return torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps], dim=1).float()


def _around(centres: Tensor, distances: Tensor) -> Tensor:
    return torch.cat([centres - distances[..., :2], centres + distances[..., 2:]], dim=-1)


def _truths(samples: list[DetDataSample] | dict) -> Truths:
    if isinstance(samples, dict):  # from `yolov5_collate`
        rows = samples["bboxes_labels"]
        return Truths(rows[:, 0].long(), rows[:, 1].long(), rows[:, 2:].float())
    each = [sample.gt_instances for sample in samples]
    return Truths(
        torch.cat([torch.full_like(truth.labels, image) for image, truth in enumerate(each)]),
        torch.cat([truth.labels for truth in each]),
        torch.cat([get_box_tensor(truth.bboxes) for truth in each]).float(),
    )


@MODELS.register_module()
class SparseYOLOv8Head(YOLOv8Head):
    """The parameters, losses and detections of `YOLOv8Head`. It trains with `SparseTaskAlignedAssigner`.

    It calls the head module's `attend`, if there is one, and then its branches, but not its `forward`.

    Args:
        start_small: Untrained, it predicts boxes of about 3 strides a side rather than 15.
        ignore_regions: Truths of the label −1 mark regions in which only the positives count in the class loss.
    """

    def __init__(self, *args: Any, start_small: bool = False, ignore_regions: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.start_small, self.ignore_regions = start_small, ignore_regions

    def init_weights(self) -> None:
        super().init_weights()
        for branch in self.head_module.reg_preds if self.start_small else ():
            branch[-1].bias.data.copy_(-0.5 * self.head_module.proj.repeat(4))

    def _attend(self, feats: Sequence[Tensor]) -> Sequence[Tensor]:
        return self.head_module.attend(feats) if hasattr(self.head_module, "attend") else feats

    def logits(self, feats: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Of the classes (B, P, K), and of the sides (B, P, 4·R)."""
        feats, module = self._attend(feats), self.head_module
        logits = _flatten([branch(feat) for branch, feat in zip(module.cls_preds, feats)])
        sides = _flatten([branch(feat) for branch, feat in zip(module.reg_preds, feats)])
        return logits, sides

    def _distances(self, bins: Tensor) -> Tensor:
        """(..., R, N) logits to (..., 1, N) means. A softmax along the last axis, of only R, vectorises poorly."""
        return self.head_module.proj.float()[None] @ bins.softmax(-2)

    def _decode(self, sides: Tensor, centres: Tensor, strides: Tensor | float) -> Tensor:
        distances = self._distances(sides.reshape(-1, self.head_module.reg_max).T)
        return _around(centres, distances.reshape(*sides.shape[:-1], 4) * strides)

    def loss(self, x: Sequence[Tensor], batch_data_samples: list[DetDataSample] | dict) -> dict[str, Tensor]:
        logits, sides = self.logits(x)
        grid = grid_of(tuple(tuple(feat.shape[2:]) for feat in x), tuple(self.featmap_strides), logits.device)
        with torch.autocast(logits.device.type, enabled=False):
            return self._loss(logits, sides, grid, _truths(batch_data_samples))

    def _loss(self, logits: Tensor, sides: Tensor, grid: Grid, truths: Truths) -> dict[str, Tensor]:
        images, points, _ = logits.shape
        centres, strides = grid.locate(torch.arange(points, device=logits.device))
        if self.ignore_regions:
            regions, truths = truths.take(truths.labels < 0), truths.take(truths.labels >= 0)
        slots, truth, weights = self.assigner.match(
            self._decode(sides.detach(), centres, strides), logits.detach().sigmoid(), grid, truths
        )
        targets = torch.zeros_like(logits)
        targets.view(images * points, -1)[slots, truths.labels[truth]] = weights
        class_losses = self.loss_cls(logits, targets)
        if self.ignore_regions:
            region, point = grid.points_inside(regions.boxes)
            counts = logits.new_ones(images * points).index_fill_(0, regions.images[region] * points + point, 0)
            class_losses = class_losses * counts.index_fill_(0, slots, 1).view(images, points, 1)

        # Box losses are in units of each point's stride.
        strides = strides[slots % points]
        centres = centres[slots % points] / strides
        wanted = truths.boxes[truth] / strides
        sides = sides.flatten(0, 1).index_select(0, slots)
        bins = self.head_module.reg_max
        distances = self.bbox_coder.encode(centres, wanted, max_dis=bins - 1, eps=0.01)
        box = self.loss_bbox(self._decode(sides, centres, 1.0), wanted, weight=weights[:, None])
        dfl = self.loss_dfl(
            sides.view(-1, bins),
            distances.flatten(),
            weight=weights.repeat_interleave(4),
            reduction_override="sum",
        )
        # Summed over the images of all ranks, as YOLOv8's learning rate expects. DDP averages over ranks.
        scale = images * get_world_size() / weights.sum().clamp(min=1)
        return dict(loss_cls=class_losses.sum() * scale, loss_bbox=box * scale, loss_dfl=dfl * scale)

    def dense(self, feats: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Boxes (B, P, 4) and class scores (B, P, K) of every point, traceable for any batch and image size."""
        feats, module, boxes, scores = self._attend(feats), self.head_module, [], []
        for feat, classify, regress, stride in zip(
            feats, module.cls_preds, module.reg_preds, self.featmap_strides
        ):
            rows, columns = (torch.arange(side, device=feat.device) + 0.5 for side in feat.shape[2:])
            centres = torch.stack(torch.meshgrid(rows, columns, indexing="ij")[::-1], dim=-1).reshape(-1, 2)
            distances = self._distances(regress(feat).reshape(feat.shape[0], 4, module.reg_max, -1))
            boxes.append(_around(centres, distances.flatten(2).transpose(1, 2)) * stride)
            scores.append(_flatten([classify(feat)]).sigmoid())
        return torch.cat(boxes, dim=1), torch.cat(scores, dim=1)

    @torch.no_grad()
    def candidates(self, feats: Sequence[Tensor], conf: float) -> list[tuple[np.ndarray, np.ndarray]]:
        """The same for each image, but only at the points with a score above `conf`."""
        feats, module, found = self._attend(feats), self.head_module, []
        for feat, classify, regress, stride in zip(
            feats, module.cls_preds, module.reg_preds, self.featmap_strides
        ):
            logits = classify(feat).permute(0, 2, 3, 1).float()
            image, y, x = (logits.amax(-1).sigmoid() > conf).nonzero(as_tuple=True)
            sides = branch_at(regress, feat, image, y, x).float()
            with torch.autocast(feat.device.type, enabled=False):
                boxes = self._decode(sides, (torch.stack([x, y], dim=1) + 0.5) * stride, stride)
            found.append((image, boxes, logits[image, y, x].sigmoid()))
        images, all_boxes, scores = (torch.cat(column).cpu().numpy() for column in zip(*found))
        return [(all_boxes[images == index], scores[images == index]) for index in range(len(feats[0]))]

    def predict(
        self, x: Sequence[Tensor], batch_data_samples: list[DetDataSample], rescale: bool = False
    ) -> list[InstanceData]:
        cfg, results = self.test_cfg, []
        if cfg["nms"].get("type", "nms") != "nms":
            return super().predict(x, batch_data_samples, rescale)
        rules = Selection(
            cfg["score_thr"], cfg["nms"]["iou_threshold"], cfg["multi_label"], cfg["max_per_img"], cfg["nms_pre"]
        )
        for (boxes, scores), sample in zip(self.candidates(x, rules.conf), batch_data_samples):
            meta = sample.metainfo if rescale else dict(scale_factor=(1, 1), ori_shape=sample.img_shape)
            top, _, left, _ = meta.get("pad_param", (0, 0, 0, 0))
            found = into_image(
                select(boxes, scores, rules), meta["scale_factor"], meta["ori_shape"][1::-1], (left, top)
            )
            columns = (torch.from_numpy(column).to(x[0].device) for column in found)
            results.append(InstanceData(**dict(zip(("bboxes", "scores", "labels"), columns))))
        return results
