"""YOLOv8's head, doing box work only at the points that need it.

B images, P points an image, K classes, R bins a box side.
"""

import math
from collections.abc import Sequence

import torch
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import get_box_tensor
from mmengine.dist import get_world_size
from mmengine.structures import InstanceData
from mmyolo.models.dense_heads import YOLOv8Head
from mmyolo.registry import MODELS
from torch import Tensor

from aerodet.models.assigners.task_aligned import Truths
from aerodet.ops.grid import Grid
from aerodet.ops.nms import best_survivors


def _flatten(maps: Sequence[Tensor]) -> Tensor:
    """(B, P, channels) in float32"""
    return torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps], dim=1).float()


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
    """

    def _outputs(self, feats: Sequence[Tensor]) -> tuple[Tensor, Tensor, Grid]:
        """Class logits (B, P, K), side logits (B, P, 4·R) and their grid."""
        module = self.head_module
        feats = module.attend(feats) if hasattr(module, "attend") else feats
        logits = _flatten([branch(feat) for branch, feat in zip(module.cls_preds, feats)])
        sides = _flatten([branch(feat) for branch, feat in zip(module.reg_preds, feats)])
        return logits, sides, Grid([feat.shape[2:] for feat in feats], self.featmap_strides, logits.device)

    def _decode(self, sides: Tensor, centres: Tensor, strides: Tensor | float) -> Tensor:
        # Bins first: a softmax over 16 adjacent values vectorises poorly.
        bins = sides.unflatten(-1, (4, -1)).movedim(-1, 0).softmax(0)
        distances = torch.tensordot(self.head_module.proj.float(), bins, 1) * strides
        return torch.cat([centres - distances[..., :2], centres + distances[..., 2:]], dim=-1)

    def loss(self, x: Sequence[Tensor], batch_data_samples: list[DetDataSample] | dict) -> dict[str, Tensor]:
        logits, sides, grid = self._outputs(x)
        with torch.autocast(logits.device.type, enabled=False):
            return self._loss(logits, sides, grid, _truths(batch_data_samples))

    def _loss(self, logits: Tensor, sides: Tensor, grid: Grid, truths: Truths) -> dict[str, Tensor]:
        images, points, _ = logits.shape
        centres, strides = grid.locate(torch.arange(points, device=logits.device))
        slots, truth, weights = self.assigner.match(
            self._decode(sides.detach(), centres, strides), logits.detach().sigmoid(), grid, truths
        )
        targets = torch.zeros_like(logits)
        targets.view(images * points, -1)[slots, truths.labels[truth]] = weights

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
        return dict(
            loss_cls=self.loss_cls(logits, targets).sum() * scale, loss_bbox=box * scale, loss_dfl=dfl * scale
        )

    def predict(
        self, x: Sequence[Tensor], batch_data_samples: list[DetDataSample], rescale: bool = False
    ) -> list[InstanceData]:
        logits, sides, grid = self._outputs(x)
        with torch.autocast(logits.device.type, enabled=False):
            return [
                self._detect(image_logits, image_sides, grid, sample.metainfo, rescale)
                for image_logits, image_sides, sample in zip(logits, sides, batch_data_samples)
            ]

    def _detect(self, logits: Tensor, sides: Tensor, grid: Grid, meta: dict, rescale: bool) -> InstanceData:
        cfg = self.test_cfg
        threshold = cfg.get("score_thr", 0)
        passed = logits > (-math.inf if threshold <= 0 else torch.tensor(float(threshold)).logit().item())
        if not cfg.get("multi_label", True):
            passed &= torch.zeros_like(passed).scatter_(1, logits.argmax(1, keepdim=True), True)
        points, labels = passed.nonzero(as_tuple=True)

        def boxes_of(chosen: Tensor) -> Tensor:
            boxes = self._decode(sides[points[chosen]], *grid.locate(points[chosen]))
            if rescale:
                top, _, left, _ = meta.get("pad_param", (0, 0, 0, 0))
                boxes = (boxes - boxes.new_tensor([left, top] * 2)) / boxes.new_tensor([*meta["scale_factor"]] * 2)
            return boxes

        boxes, scores, labels = best_survivors(
            boxes_of, logits[points, labels].sigmoid(), labels, cfg["nms"], cfg["max_per_img"], cfg["nms_pre"]
        )
        height, width = meta["ori_shape" if rescale else "img_shape"][:2]
        boxes = torch.minimum(boxes.clamp(min=0), boxes.new_tensor([width, height] * 2))
        visible = (boxes[:, 2:] > boxes[:, :2]).all(1)  # not wholly in the padding
        return InstanceData(bboxes=boxes[visible], scores=scores[visible], labels=labels[visible])
