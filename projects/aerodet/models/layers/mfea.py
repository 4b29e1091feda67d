"""PTCDet's multiple feature extraction attention. Maps are (B, C, H, W); each branch returns its gate."""

import torch
from mmcv.cnn import ConvModule
from mmyolo.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from aerodet.accel.packed_conv import Packable, PackedConv, can_pack
from aerodet.accel.stock import is_stock
from aerodet.models.layers.defaults import NORM


class ChannelGate(nn.Module):
    """(B, C, 1, 1)"""

    def __init__(self, channels: int, reduction: int) -> None:
        super().__init__()
        hidden = max(channels // reduction, 1)
        self.mlp = nn.Sequential(
            nn.Conv2d(channels, hidden, 1, bias=False), nn.ReLU(), nn.Conv2d(hidden, channels, 1, bias=False)
        )

    def forward(self, x: Tensor) -> Tensor:
        peak = x.amax((2, 3), keepdim=True)
        return (self.mlp(x.mean((2, 3), keepdim=True)) + self.mlp(peak)).sigmoid()


class SpatialGate(nn.Module):
    """(B, 1, H, W)"""

    def __init__(self, kernel_size: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(2, 1, kernel_size, padding=kernel_size // 2, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], dim=1)).sigmoid()


class CoordinateGates(nn.Module):
    """(B, C, H, 1) and (B, C, 1, W)"""

    def __init__(self, channels: int, reduction: int, norm_cfg: dict) -> None:
        super().__init__()
        hidden = max(8, channels // reduction)
        self.squeeze = ConvModule(channels, hidden, 1, norm_cfg=norm_cfg, act_cfg=None)
        self.rows = nn.Conv2d(hidden, channels, 1)
        self.columns = nn.Conv2d(hidden, channels, 1)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        height = x.shape[2]
        joined = torch.cat([x.mean(3, keepdim=True), x.mean(2, keepdim=True).transpose(2, 3)], dim=2)
        hidden = F.hardswish(self.squeeze(joined))
        rows, columns = self.rows(hidden[:, :, :height]), self.columns(hidden[:, :, height:])
        return rows.sigmoid(), columns.sigmoid().transpose(2, 3)


@MODELS.register_module()
class MFEA(nn.Module, Packable):
    """`x + Conv1×1(cat(channel(x), spatial(x), coordinate(x)))`. Fits any MMYOLO backbone's `plugins`."""

    def __init__(
        self,
        in_channels: int,
        channel_reduction: int = 16,
        spatial_kernel: int = 7,
        coordinate_reduction: int = 32,
        norm_cfg: dict = NORM,
    ) -> None:
        super().__init__()
        self.channel = ChannelGate(in_channels, channel_reduction)
        self.spatial = SpatialGate(spatial_kernel)
        self.coordinate = CoordinateGates(in_channels, coordinate_reduction, norm_cfg)
        self.fuse = nn.Conv2d(3 * in_channels, in_channels, 1)
        self.packed: list[PackedConv] = []

    def pack(self) -> None:
        """For inference: each branch meets its third of `fuse`, and nothing is joined."""
        if not is_stock(self.fuse, nn.Conv2d):
            return
        width = self.fuse.out_channels
        self.packed = [
            PackedConv(self.fuse, columns=slice(start, start + width)) for start in (0, width, 2 * width)
        ]

    def forward(self, x: Tensor) -> Tensor:
        rows, columns = self.coordinate(x)
        branches = [x * self.channel(x), x * self.spatial(x), x * rows * columns]
        if not self.packed or not can_pack(x) or not is_stock(self.fuse, nn.Conv2d):
            return x + self.fuse(torch.cat(branches, dim=1))
        for conv, branch in zip(self.packed, branches):
            x = conv(branch, plus=x)
        return x
