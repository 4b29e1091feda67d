"""A stage of plain residual blocks."""

from mmyolo.models.layers.yolo_bricks import DarknetBottleneck
from mmyolo.registry import MODELS
from torch import nn

from aerodet.models.layers.defaults import ACT, NORM


@MODELS.register_module()
class ResidualBlocks(nn.Sequential):
    """Takes the place of a C2f: its pairs of 3×3 layers at the full width, with no splitting or joining.

    A CPU runs these few, wide layers at a much higher rate than C2f's many narrow ones.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        num_blocks: int = 1,
        add_identity: bool = True,
        norm_cfg: dict = NORM,
        act_cfg: dict = ACT,
    ) -> None:
        block_args = dict(
            expansion=1,
            kernel_size=(3, 3),
            padding=(1, 1),
            add_identity=add_identity,
            norm_cfg=norm_cfg,
            act_cfg=act_cfg,
        )
        widths = [in_channels] + [out_channels] * (num_blocks - 1)
        super().__init__(*(DarknetBottleneck(width, out_channels, **block_args) for width in widths))
