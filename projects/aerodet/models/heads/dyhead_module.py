"""CPDD-YOLOv8's head layers: DyHead, then YOLOv8's decoupled branches."""

from collections.abc import Sequence
from typing import Any

from mmcv.cnn import ConvModule
from mmyolo.models.utils import make_divisible
from mmyolo.registry import MODELS
from torch import Tensor, nn

from aerodet.models.heads.attending_module import AttendingHeadModule
from aerodet.models.layers.dyhead_block import AlignedDyHeadBlock


@MODELS.register_module()
class DyHeadModule(AttendingHeadModule):
    """Takes the place of `YOLOv8HeadModule` in any YOLOv8 head, over any number of levels.

    Args:
        channels: The common width of the levels, before `widen_factor`; rounded up to a multiple of 16.
    """

    def __init__(
        self,
        num_classes: int,
        in_channels: Sequence[int],
        widen_factor: float = 1.0,
        channels: int = 256,
        num_blocks: int = 2,
        **kwargs: Any,
    ) -> None:
        width = make_divisible(channels, widen_factor, divisor=16)  # its group norms have 16 groups
        super().__init__(num_classes, [width] * len(in_channels), **kwargs)
        self.projections = nn.ModuleList(
            ConvModule(make_divisible(given, widen_factor), width, 1, norm_cfg=self.norm_cfg, act_cfg=self.act_cfg)
            for given in in_channels
        )
        self.blocks = nn.Sequential(*(AlignedDyHeadBlock(width, width) for _ in range(num_blocks)))

    def attend(self, x: Sequence[Tensor]) -> Sequence[Tensor]:
        return self.blocks([project(feat) for project, feat in zip(self.projections, x, strict=True)])
