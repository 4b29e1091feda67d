"""The global attention mechanism (Liu et al., 2021) of CPDD-YOLOv8's C2fGAM."""

from mmcv.cnn import ConvModule
from mmyolo.registry import MODELS
from torch import Tensor, nn

from aerodet.models.layers.defaults import NORM


@MODELS.register_module()
class GAM(nn.Module):
    """A channel gate from a per-pixel MLP (Eq. 1), then a spatial gate from two wide convolutions (Eq. 2)."""

    def __init__(self, in_channels: int, rate: int = 4, kernel_size: int = 7, norm_cfg: dict = NORM) -> None:
        super().__init__()
        hidden, padding = max(in_channels // rate, 1), kernel_size // 2
        self.channel = nn.Sequential(
            nn.Conv2d(in_channels, hidden, 1), nn.ReLU(inplace=True), nn.Conv2d(hidden, in_channels, 1)
        )
        self.spatial = nn.Sequential(
            ConvModule(in_channels, hidden, kernel_size, padding=padding, norm_cfg=norm_cfg),
            ConvModule(hidden, in_channels, kernel_size, padding=padding, norm_cfg=norm_cfg, act_cfg=None),
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x * self.channel(x).sigmoid_()
        return x * self.spatial(x).sigmoid_()
