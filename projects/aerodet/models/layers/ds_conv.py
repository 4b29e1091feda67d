"""Dynamic snake convolution (Qi et al., 2023), as in Eqs. 4 and 5 of CPDD-YOLOv8. T is the number of taps."""

import math

import torch
from mmcv.cnn import ConvModule, build_activation_layer, build_norm_layer
from mmyolo.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from aerodet.models.layers.defaults import ACT, NORM
from aerodet.ops.capture import channels_last
from aerodet.ops.deform_conv import deform_conv2d


def _outward_sums(taps: int) -> Tensor:
    """(T, T − 1): which steps add up to each tap's shift. Step i lies between taps i and i + 1."""
    tap, step, centre = torch.arange(taps)[:, None], torch.arange(taps - 1), taps // 2
    return (((tap <= step) & (step < centre)) | ((centre <= step) & (step < tap))).float()


@MODELS.register_module()
class DSConv(nn.Module):
    """The sum of a 1×T snake that bends in y and a T×1 snake that bends in x, then norm and activation."""

    sums: Tensor

    def __init__(
        self, in_channels: int, out_channels: int, taps: int = 9, norm_cfg: dict = NORM, act_cfg: dict = ACT
    ) -> None:
        super().__init__()
        if taps < 3 or taps % 2 == 0:
            raise ValueError(f"a snake needs an odd number of taps from 3, not {taps}")
        self.steps = ConvModule(
            in_channels, 2 * (taps - 1), 3, padding=1, norm_cfg=norm_cfg, act_cfg=dict(type="Tanh")
        )
        bound = 1 / math.sqrt(in_channels * taps)
        self.x_weight = nn.Parameter(torch.empty(out_channels, in_channels, 1, taps).uniform_(-bound, bound))
        self.y_weight = nn.Parameter(torch.empty(out_channels, in_channels, taps, 1).uniform_(-bound, bound))
        self.norm = build_norm_layer(norm_cfg, out_channels)[1]
        self.activate = build_activation_layer(act_cfg)
        # From both snakes' steps to both snakes' offsets, which alternate y and x.
        sums = torch.zeros(2, taps, 2, 2, taps - 1)
        sums[0, :, 0, 0] = sums[1, :, 1, 1] = _outward_sums(taps)
        self.register_buffer("sums", sums.view(4 * taps, -1, 1, 1), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        x = channels_last(x)
        along_x, along_y = F.conv2d(self.steps(x), self.sums).chunk(2, dim=1)
        both = deform_conv2d(x, along_x, self.x_weight) + deform_conv2d(x, along_y, self.y_weight)
        return self.activate(self.norm(both))
