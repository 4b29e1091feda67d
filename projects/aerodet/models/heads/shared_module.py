"""A head light enough for the stride-4 level, where YOLOv8's costs more than its backbone's first two stages."""

from collections.abc import Sequence

import torch
from mmcv.cnn import ConvModule
from mmyolo.registry import MODELS
from torch import Tensor, nn

from aerodet.models.heads.attending_module import AttendingHeadModule


@MODELS.register_module()
class SharedHeadModule(AttendingHeadModule):
    """Takes the place of `YOLOv8HeadModule`: one 3×3 layer per level serves both branches, which are 1×1."""

    def _layer(self, width: int, kernel: int) -> ConvModule:
        return ConvModule(width, width, kernel, padding=kernel // 2, norm_cfg=self.norm_cfg, act_cfg=self.act_cfg)

    def _branch(self, width: int, outputs: int, hidden: bool) -> nn.Sequential:
        """The output layer is the third, as in YOLOv8, so that weights can be matched by name."""
        return nn.Sequential(
            nn.Identity(), self._layer(width, 1) if hidden else nn.Identity(), nn.Conv2d(width, outputs, 1)
        )

    def _init_layers(self) -> None:
        widths = self.in_channels
        self.stems = nn.ModuleList(self._layer(width, 3) for width in widths)
        self.cls_preds = nn.ModuleList(self._branch(width, self.num_classes, True) for width in widths)
        self.reg_preds = nn.ModuleList(self._branch(width, 4 * self.reg_max, False) for width in widths)
        self.register_buffer("proj", torch.arange(float(self.reg_max)), persistent=False)

    def attend(self, x: Sequence[Tensor]) -> Sequence[Tensor]:
        return [stem(feat) for stem, feat in zip(self.stems, x, strict=True)]
