"""One block of the dynamic head (Dai et al., 2021): spatial, scale and task attention over all levels."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.necks.dyhead import DyDCNv2, DyHeadBlock
from torch import Tensor
from torch.nn import functional as F

from aerodet.ops.deform_conv import deform_conv2d


class _DeformAndNorm(DyDCNv2):
    """MMDetection's layer, on aerodet's deformable convolution."""

    def forward(self, x: Tensor, offset: Tensor, mask: Tensor) -> Tensor:
        return self.norm(deform_conv2d(x, offset, self.conv.weight, mask, self.conv.stride[0]))


class AlignedDyHeadBlock(DyHeadBlock):
    """MMDetection's parameters, with offsets that fit the coarser level.

    MMDetection hands that level's convolution the offsets of a map twice its size, which MMCV reads scrambled.
    Here offsets and masks are pooled to its size, and the offsets are halved into its pixels.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for layer in (self.spatial_conv_high, self.spatial_conv_mid, self.spatial_conv_low):
            layer.__class__ = _DeformAndNorm

    def forward(self, x: Sequence[Tensor]) -> list[Tensor]:
        outs = []
        for level, feat in enumerate(x):
            raw = self.spatial_conv_offset(feat)
            offset, mask = raw[:, : self.offset_dim], raw[:, self.offset_dim :].sigmoid()
            views = [self.spatial_conv_mid(feat, offset, mask)]
            if level > 0:
                views.append(self.spatial_conv_low(x[level - 1], offset, mask))
            if level < len(x) - 1:
                pooled_offset, pooled_mask = (F.avg_pool2d(each, 2, ceil_mode=True) for each in (offset, mask))
                coarse = self.spatial_conv_high(x[level + 1], pooled_offset / 2, pooled_mask)
                views.append(F.interpolate(coarse, feat.shape[2:], mode="bilinear", align_corners=True))
            gates = [self.scale_attn_module(view) / len(views) for view in views]
            total = views[0] * gates[0]
            for view, gate in zip(views[1:], gates[1:]):
                total = torch.addcmul(total, view, gate)
            outs.append(self.task_attn_module(total))
        return outs
