"""YOLOv8's C2f with three slots, and the papers' blocks as settings of it."""

from typing import Any

import torch
from mmyolo.models.layers import CSPLayerWithTwoConv
from mmyolo.registry import MODELS
from torch import Tensor, nn

from aerodet.models.layers.defaults import ACT, NORM


@MODELS.register_module()
class C2f(CSPLayerWithTwoConv):
    """With every slot empty this is MMYOLO's block, with the same parameter names.

    Args:
        conv1, conv2: A layer to replace each bottleneck's first or second 3×3 convolution.
        attention: A layer between the concatenation and the last 1×1 convolution.
    """

    default_slots: dict[str, dict] = {}

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        conv1: dict | None = None,
        conv2: dict | None = None,
        attention: dict | None = None,
        norm_cfg: dict = NORM,
        act_cfg: dict = ACT,
        **kwargs: Any,
    ) -> None:
        super().__init__(in_channels, out_channels, norm_cfg=norm_cfg, act_cfg=act_cfg, **kwargs)
        width = self.mid_channels
        conv_args = dict(in_channels=width, out_channels=width, norm_cfg=norm_cfg, act_cfg=act_cfg)
        for name, given in (("conv1", conv1), ("conv2", conv2)):
            if layer := self._slot(name, given):
                for block in self.blocks:
                    setattr(block, name, MODELS.build({**conv_args, **layer}))
        layer = self._slot("attention", attention)
        self.attention = (
            MODELS.build({"in_channels": self.final_conv.in_channels, **layer}) if layer else nn.Identity()
        )

    def _slot(self, name: str, given: dict | None) -> dict:
        return {**self.default_slots.get(name, {}), **(given or {})}

    def forward(self, x: Tensor) -> Tensor:
        # Joining `first` whole saves one pass, and its slicing in backward, over joining its two halves.
        first = self.main_conv(x)
        outputs, x = [first], first[:, self.mid_channels :]
        for block in self.blocks:
            x = block(x)
            outputs.append(x)
        return self.final_conv(self.attention(torch.cat(outputs, dim=1)))


@MODELS.register_module()
class WPFA(C2f):
    """PTCDet's weighted perceptive field augmentation."""

    default_slots = {"conv2": dict(type="mmyolo.RFAConv")}


@MODELS.register_module()
class C2fGAM(C2f):
    """CPDD-YOLOv8's C2f with global attention."""

    default_slots = {"attention": dict(type="mmyolo.GAM")}


@MODELS.register_module(name=["DSC2f", "DSC2f1"])
class DSC2f(C2f):
    """CPDD-YOLOv8's C2f with a snake first. `DSC2f2` and `DSC2f3` are the other rows of its Table 1."""

    default_slots = {"conv1": dict(type="mmyolo.DSConv")}


@MODELS.register_module()
class DSC2f2(C2f):
    default_slots = {"conv2": dict(type="mmyolo.DSConv")}


@MODELS.register_module()
class DSC2f3(C2f):
    default_slots = {**DSC2f.default_slots, **DSC2f2.default_slots}
