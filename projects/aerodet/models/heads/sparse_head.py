"""YOLOv8's head, doing box work only at the points that need it.

B images, P points an image, K classes, R bins a box side.
"""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import get_box_tensor
from mmengine.dist import get_world_size
from mmengine.structures import InstanceData
from mmyolo.models.dense_heads import YOLOv8Head
from mmyolo.registry import MODELS
from torch import Tensor

from aerodet.accel.compiling import CompilableHead
from aerodet.accel.stock import has_hooks, inherits
from aerodet.errors import AerodetError
from aerodet.models.assigners.task_aligned import BatchTruths, SparseTaskAlignedAssigner
from aerodet.models.heads import points as head_points
from aerodet.models.heads.points import around, flatten_levels, side_distances
from aerodet.ops.batch_nms import select_batch
from aerodet.ops.grid import Grid, grid_of
from aerodet.ops.nms import Selection, into_image


def batch_truths(given: Tensor | Sequence[InstanceData]) -> BatchTruths:
    """Return the truths in each image's instances, or in `yolov5_collate`'s rows of image, label and box."""
    if isinstance(given, Tensor):
        return BatchTruths(given[:, 0].long(), given[:, 1].long(), given[:, 2:].float())
    return BatchTruths(
        torch.cat([torch.full_like(truth.labels, image) for image, truth in enumerate(given)]),
        torch.cat([truth.labels for truth in given]),
        torch.cat([get_box_tensor(truth.bboxes) for truth in given]).float(),
    )


@MODELS.register_module()
class SparseYOLOv8Head(YOLOv8Head, CompilableHead):
    """The parameters, losses and detections of `YOLOv8Head`, with the same methods to override.

    Each shortcut is taken only where it is exact. An overridden method, a hook, or another assigner, coder or
    point generator is run as `YOLOv8Head` would run it.

    Args:
        start_small: Untrained, it predicts boxes of about 3 strides a side rather than 15.
        ignore_regions: Truths of the label −1 mark regions in which only the positives count in the class loss.
    """

    def __init__(self, *args: Any, start_small: bool = False, ignore_regions: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.start_small, self.ignore_regions = start_small, ignore_regions
        if self.train_cfg and head_points.has_plain_geometry(self):
            strides = [across for across, _ in self.prior_generator.strides]
            if strides != list(self.featmap_strides):
                raise AerodetError(
                    f"model.bbox_head.prior_generator.strides is {strides}, but head_module.featmap_strides is "
                    f"{list(self.featmap_strides)}; they must be equal"
                )

    def init_weights(self) -> None:
        super().init_weights()
        if self.start_small:
            for branch in self.head_module.reg_preds:
                branch[-1].bias.data.copy_(-0.5 * self.head_module.proj.repeat(4))

    def _has_sparse_loss(self) -> bool:
        return (
            inherits(self.assigner, "forward", SparseTaskAlignedAssigner)
            and not has_hooks(self.assigner)
            and head_points.has_plain_geometry(self)
        )

    def _trains_on_branches(self) -> bool:
        return (
            head_points.can_call_branches(self)
            and inherits(self, "loss_by_feat", SparseYOLOv8Head)
            and self._has_sparse_loss()
        )

    def training_layers(self) -> str:
        return "logits" if self.train_cfg and self._trains_on_branches() else "forward"

    def logits(self, feats: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Return the branches' outputs: for the classes (B, P, K), and for the sides (B, P, 4·R)."""
        feats, module = head_points.branch_inputs(self, feats), self.head_module
        logits = flatten_levels([branch(feat) for branch, feat in zip(module.cls_preds, feats, strict=True)])
        sides = flatten_levels([branch(feat) for branch, feat in zip(module.reg_preds, feats, strict=True)])
        return logits, sides

    def _grid(self, maps: Sequence[Tensor]) -> Grid:
        return grid_of(tuple(tuple(each.shape[2:]) for each in maps), tuple(self.featmap_strides), maps[0].device)

    def loss(self, x: Sequence[Tensor], batch_data_samples: list[DetDataSample] | dict) -> dict[str, Tensor]:
        if not self._trains_on_branches():
            return super().loss(x, batch_data_samples)
        if isinstance(batch_data_samples, dict):
            truths = batch_truths(batch_data_samples["bboxes_labels"])
        else:
            truths = batch_truths([sample.gt_instances for sample in batch_data_samples])
        logits, sides = self.logits(x)
        with torch.autocast(logits.device.type, enabled=False):
            return self._loss(logits, sides, self._grid(x), truths)

    def loss_by_feat(
        self,
        cls_scores: Sequence[Tensor],
        bbox_preds: Sequence[Tensor],
        bbox_dist_preds: Sequence[Tensor],
        batch_gt_instances: Tensor | Sequence[InstanceData],
        batch_img_metas: Sequence[dict],
        batch_gt_instances_ignore: Any = None,
    ) -> dict[str, Tensor]:
        """Return the losses from the outputs of `forward`. The arguments are those of `YOLOv8Head`'s method."""
        if not self._has_sparse_loss():
            if self.ignore_regions:
                raise AerodetError(
                    "model.bbox_head.ignore_regions needs SparseTaskAlignedAssigner's own `forward`, and YOLOv8's "
                    f"own bbox_coder and prior_generator; the assigner is {type(self.assigner).__name__}"
                )
            with torch.autocast(cls_scores[0].device.type, enabled=False):
                outputs = ([each.float() for each in maps] for maps in (cls_scores, bbox_preds, bbox_dist_preds))
                return super().loss_by_feat(
                    *outputs, batch_gt_instances, batch_img_metas, batch_gt_instances_ignore
                )
        logits, distances = flatten_levels(cls_scores), flatten_levels(bbox_preds)
        width = 4 * self.head_module.reg_max
        sides = torch.cat([level.reshape(len(logits), -1, width) for level in bbox_dist_preds], dim=1)
        with torch.autocast(logits.device.type, enabled=False):
            return self._loss(
                logits, sides.float(), self._grid(cls_scores), batch_truths(batch_gt_instances), distances
            )

    def _loss(
        self, logits: Tensor, sides: Tensor, grid: Grid, truths: BatchTruths, distances: Tensor | None = None
    ) -> dict[str, Tensor]:
        """`distances` is (B, P, 4) in strides. Without it, only the positives' are decoded with a gradient."""
        images, points, _ = logits.shape
        bin_values = self.head_module.proj
        centres, strides = grid.locate(torch.arange(points, device=logits.device))
        if self.ignore_regions:
            regions, truths = truths.take(truths.labels < 0), truths.take(truths.labels >= 0)
        everywhere = side_distances(sides.detach(), bin_values) if distances is None else distances.detach()
        slots, truth, weights = self.assigner.match(
            around(centres, everywhere * strides), logits.detach().sigmoid(), grid, truths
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
        predicted = side_distances(sides, bin_values) if distances is None else distances.flatten(0, 1)[slots]
        bins = self.head_module.reg_max
        wanted_distances = self.bbox_coder.encode(centres, wanted, max_dis=bins - 1, eps=0.01)
        box = self.loss_bbox(around(centres, predicted), wanted, weight=weights[:, None])
        dfl = self.loss_dfl(
            sides.view(-1, bins),
            wanted_distances.flatten(),
            weight=weights.repeat_interleave(4),
            reduction_override="sum",
        )
        # Summed over the images of all ranks, as YOLOv8's learning rate expects. DDP averages over ranks.
        scale = images * get_world_size() / weights.sum().clamp(min=1)
        return dict(loss_cls=class_losses.sum() * scale, loss_bbox=box * scale, loss_dfl=dfl * scale)

    def dense(self, feats: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Return every point's box (B, P, 4) and class scores (B, P, K)."""
        return head_points.all_points(self, feats)

    def predict(
        self, x: Sequence[Tensor], batch_data_samples: list[DetDataSample], rescale: bool = False
    ) -> list[InstanceData]:
        if head_points.own_postprocessing(self):
            return super().predict(x, batch_data_samples, rescale)
        cfg, results = self.test_cfg, []
        rules = Selection(
            cfg["score_thr"], cfg["nms"]["iou_threshold"], cfg["multi_label"], cfg["max_per_img"], cfg["nms_pre"]
        )
        selected = select_batch(head_points.points_above(self, x, rules.conf), len(batch_data_samples), rules)
        for found, sample in zip(selected, batch_data_samples):
            meta = sample.metainfo if rescale else dict(scale_factor=(1, 1), ori_shape=sample.img_shape)
            top, _, left, _ = meta.get("pad_param", (0, 0, 0, 0))
            found = into_image(found, meta["scale_factor"], meta["ori_shape"][1::-1], (left, top))
            columns = (torch.from_numpy(column).to(x[0].device) for column in found)
            results.append(InstanceData(**dict(zip(("bboxes", "scores", "labels"), columns))))
        return results
