"""YOLOv8's backbone with a choice of block in each stage."""

from collections.abc import Sequence
from typing import Any

from mmcv.cnn import ConvModule
from mmyolo.models.backbones import YOLOv8CSPDarknet
from mmyolo.registry import MODELS
from torch import nn

from aerodet.errors import AerodetError


@MODELS.register_module()
class ModularCSPDarknet(YOLOv8CSPDarknet):
    """`blocks` lists C2f variants with the stages (1 to 4) that use them: `dict(type="WPFA", stages=(1, 2))`.

    Args:
        widths, depths: Channels of the stem and of each stage, and bottlenecks of each stage, before the scale
            factors. They may end before P5.
        pooling: Whether such a backbone ends in SPPF.
        stem_stride: 2 as in YOLOv8, or 4 for a 6×6 stem, which brings four times the pixels onto the same grid.
            The stages' strides are then 8, 16 and so on.
    """

    def __init__(
        self,
        blocks: Sequence[dict] = (),
        widths: Sequence[int] = (),
        depths: Sequence[int] = (),
        pooling: bool = True,
        stem_stride: int = 2,
        **kwargs: Any,
    ) -> None:
        if stem_stride not in (2, 4):
            raise AerodetError(f"backbone stem_stride must be 2 or 4, not {stem_stride!r}")
        self.stem_stride = stem_stride
        if widths or depths:
            stages = [[*row, True, False] for row in zip(widths[:-1], widths[1:], depths, strict=True)]
            stages[-1][-1] = pooling
            self.arch_settings, kwargs["last_stage_out_channels"] = {"P5": stages}, widths[-1]
        self.block_cfgs: dict[int, dict] = {}
        for block in blocks:
            cfg = dict(block)
            for stage in cfg.pop("stages", (1, 2, 3, 4)):
                if stage not in (1, 2, 3, 4) or stage in self.block_cfgs:
                    raise AerodetError(f"backbone blocks: stage {stage} is named twice, or is not one of 1 to 4")
                self.block_cfgs[stage] = cfg
        super().__init__(**kwargs)

    def build_stem_layer(self) -> nn.Module:
        stock = super().build_stem_layer()
        if self.stem_stride == 2:
            return stock
        layer_args = dict(norm_cfg=self.norm_cfg, act_cfg=self.act_cfg)
        return ConvModule(stock.in_channels, stock.out_channels, 6, stride=4, padding=1, **layer_args)

    def build_stage_layer(self, stage_idx: int, setting: list) -> list[nn.Module]:
        layers = super().build_stage_layer(stage_idx, setting)
        stock = layers[1]
        args = dict(
            in_channels=stock.main_conv.in_channels,
            out_channels=stock.final_conv.out_channels,
            num_blocks=len(stock.blocks),
            add_identity=stock.blocks[0].add_identity,
            norm_cfg=self.norm_cfg,
            act_cfg=self.act_cfg,
        )
        layers[1] = MODELS.build({**args, **self.block_cfgs.get(stage_idx + 1, {"type": "C2f"})})
        return layers
