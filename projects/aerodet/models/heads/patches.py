"""Running a head's branch at a few points only, where that gives exactly what the whole map would."""

from typing import Any

import torch
from mmcv.cnn import ConvModule
from torch import Tensor, nn
from torch.nn import functional as F

from aerodet.accel.folding import BATCH_NORMS, CONV_MODULES
from aerodet.accel.stock import is_stock
from aerodet.ops.device_forms import forms_for

SPARSE_SHARE = 1 / 16  # a point costs up to nine times as much on its own as in a dense map
_ELEMENTWISE = (nn.Identity, nn.SiLU, nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.GELU, nn.Hardswish, nn.Mish)


def _is_plain_conv(conv: Any, kernel: int) -> bool:
    """Whether it is a convolution of that size that pads with zeros and keeps the map's size."""
    if not is_stock(conv, nn.Conv2d) or conv.padding_mode != "zeros" or conv.groups != 1:
        return False
    geometry = (conv.kernel_size, conv.padding, conv.stride, conv.dilation)
    return geometry == ((kernel, kernel), (kernel // 2, kernel // 2), (1, 1), (1, 1))


def _is_elementwise(layer: Any) -> bool:
    if is_stock(layer, *BATCH_NORMS):
        return not layer.training and layer.running_mean is not None
    return is_stock(layer, *_ELEMENTWISE)


def _after_conv(layer: ConvModule) -> list[nn.Module]:
    steps = [layer.norm, layer.activate if layer.with_activation else None]
    return [step for step in steps if step is not None]


def _is_plain_layer(layer: Any, kernel: int) -> bool:
    """Whether it is such a convolution, followed only by steps that treat each value on its own."""
    return (
        is_stock(layer, *CONV_MODULES)
        and layer.order == ("conv", "norm", "act")
        and not layer.with_explicit_padding
        and _is_plain_conv(layer.conv, kernel)
        and all(_is_elementwise(step) for step in _after_conv(layer))
    )


def _is_standard(branch: Any) -> bool:
    """Whether it is YOLOv8's: two 3×3 layers and a 1×1 convolution."""
    if not is_stock(branch, nn.Sequential) or len(branch) != 3:
        return False
    return _is_plain_layer(branch[0], 3) and _is_plain_layer(branch[1], 3) and _is_plain_conv(branch[2], 1)


def _is_pointwise(branch: Any) -> bool:
    return is_stock(branch, nn.Sequential) and all(
        _is_elementwise(layer) or _is_plain_conv(layer, 1) or _is_plain_layer(layer, 1) for layer in branch
    )


def _window(feat: Tensor, y: Tensor, x: Tensor, reach: int) -> tuple[Tensor, Tensor, Tensor]:
    """Rows and columns of a square around each point, moved into the map; and which of them lay in it."""
    steps = torch.arange(-reach, reach + 1, device=feat.device)
    rows, columns = y[:, None, None] + steps[:, None], x[:, None, None] + steps
    inner_rows, inner_columns = rows.clamp(0, feat.shape[2] - 1), columns.clamp(0, feat.shape[3] - 1)
    return inner_rows, inner_columns, ((rows == inner_rows) & (columns == inner_columns))[:, None]


def _unpadded(layer: ConvModule, patches: Tensor) -> Tensor:
    patches = F.conv2d(patches, layer.conv.weight, layer.conv.bias)
    for step in _after_conv(layer):
        patches = step(patches)
    return patches


def _on_patches(branch: Any, feat: Tensor, image: Tensor, y: Tensor, x: Tensor) -> Tensor:
    if not len(image):
        return feat.new_zeros(0, branch[2].out_channels)
    rows, columns, inside = _window(feat, y, x, 2)
    patches = feat.permute(0, 2, 3, 1)[image[:, None, None], rows, columns].permute(0, 3, 1, 2) * inside
    hidden = _unpadded(branch[0], patches) * inside[..., 1:-1, 1:-1]  # the second layer pads with zeros too
    return branch[2](_unpadded(branch[1], hidden)).flatten(1)


def branch_at(branch: nn.Module, feat: Tensor, image: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """Return `branch(feat)[image, :, y, x]`, as (N, channels). Unknown layers run on the whole map."""
    if forms_for(feat.device).sparse_box_branch:
        if _is_pointwise(branch):
            return branch(feat.permute(0, 2, 3, 1)[image, y, x, :, None, None]).flatten(1)
        if len(image) <= SPARSE_SHARE * feat[:, 0].numel() and _is_standard(branch):
            return _on_patches(branch, feat, image, y, x)
    return branch(feat).permute(0, 2, 3, 1)[image, y, x]
