"""A feature pyramid with the top-down path alone (Lin et al., 2017)."""

from collections.abc import Sequence
from itertools import pairwise

from mmcv.cnn import ConvModule
from mmyolo.models.utils import make_divisible
from mmyolo.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from aerodet.models.layers.defaults import ACT, NORM


@MODELS.register_module()
class TopDownFPN(nn.Module):
    """Adds each level, narrowed and enlarged, to the next finer one, and mixes the sum with one 3×3 layer.

    Args:
        in_channels: The levels' widths before `widen_factor`, finest first. The outputs keep them.
    """

    def __init__(
        self, in_channels: Sequence[int], widen_factor: float = 1.0, norm_cfg: dict = NORM, act_cfg: dict = ACT
    ) -> None:
        super().__init__()
        widths = [make_divisible(width, widen_factor) for width in in_channels]
        layer_args = dict(norm_cfg=norm_cfg, act_cfg=act_cfg)
        self.narrow = nn.ModuleList(ConvModule(coarse, fine, 1, **layer_args) for fine, coarse in pairwise(widths))
        self.mix = nn.ModuleList(ConvModule(width, width, 3, padding=1, **layer_args) for width in widths[:-1])

    def forward(self, levels: Sequence[Tensor]) -> tuple[Tensor, ...]:
        outputs = [levels[-1]]
        for place in reversed(range(len(self.mix))):
            above = F.interpolate(self.narrow[place](outputs[0]), scale_factor=2.0)
            outputs.insert(0, self.mix[place](levels[place] + above))
        return tuple(outputs)
