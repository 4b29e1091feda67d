"""Which convolutions train by Winograd's method.

Inference does not use it: there oneDNN, with its packed weights and fused activation, is as fast.
"""

from functools import cache

import torch
from torch import Tensor, nn

from aerodet.accel.stock import is_stock
from aerodet.compat.autocast import autocast_type
from aerodet.ops.capture import is_capturing
from aerodet.ops.device_forms import forms_for
from aerodet.ops.winograd import TILE

MIN_WIDTH = 48  # the fewest channels at which it is faster
_MIN_TILES = 32  # over which the cost of transforming or reading the kernel is shared
_MAX_PADDING = 1.5  # the area of the whole tiles, over that of the map


@cache
def _suits_this_cpu() -> bool:
    """The width was measured with AVX2. Wider vectors favour the direct method, and have not been measured."""
    return torch.__version__ >= "2.6" and torch.backends.cpu.get_cpu_capability() == "AVX2"


def suits_winograd(conv: nn.Conv2d, x: Tensor) -> bool:
    """Return whether `ops.winograd` computes `conv(x)` and does so faster."""
    if not is_stock(conv, nn.Conv2d) or conv.bias is not None:
        return False
    if min(conv.in_channels, conv.out_channels) < MIN_WIDTH:
        return False
    geometry = conv.kernel_size, conv.stride, conv.padding, conv.dilation, conv.groups, conv.padding_mode
    if geometry != ((3, 3), (1, 1), (1, 1), (1, 1), 1, "zeros") or is_capturing():
        return False
    if x.device.type != "cpu" or not forms_for(x.device).winograd or not _suits_this_cpu():
        return False
    if x.dtype != torch.float32 or autocast_type("cpu"):
        return False
    images, _, height, width = x.shape
    tiles = -(-height // TILE) * -(-width // TILE)
    return images * tiles >= _MIN_TILES and tiles * TILE**2 <= _MAX_PADDING * height * width
