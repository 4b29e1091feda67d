"""Running a head's branch at a few points only. Without batch statistics, the result is exact."""

from typing import Any

import torch
from mmcv.cnn import ConvModule
from torch import Tensor, nn
from torch.nn import functional as F

SPARSE_SHARE = 1 / 16  # a point costs up to nine times as much on its own as in a dense map


def _is_standard(branch: Any) -> bool:
    return len(branch) == 3 and all(
        isinstance(layer, ConvModule) and layer.kernel_size == (3, 3) for layer in branch[:2]
    )


def _is_pointwise(branch: Any) -> bool:
    return all(isinstance(layer, nn.Identity) or getattr(layer, "kernel_size", None) == (1, 1) for layer in branch)


def _window(feat: Tensor, y: Tensor, x: Tensor, reach: int) -> tuple[Tensor, Tensor, Tensor]:
    """Rows and columns of a square around each point, moved into the map; and which of them lay in it."""
    steps = torch.arange(-reach, reach + 1, device=feat.device)
    rows, columns = y[:, None, None] + steps[:, None], x[:, None, None] + steps
    inner_rows, inner_columns = rows.clamp(0, feat.shape[2] - 1), columns.clamp(0, feat.shape[3] - 1)
    return inner_rows, inner_columns, ((rows == inner_rows) & (columns == inner_columns))[:, None]


def _unpadded(layer: ConvModule, patches: Tensor) -> Tensor:
    return layer.activate(layer.norm(F.conv2d(patches, layer.conv.weight, layer.conv.bias)))


def branch_at(branch: Any, feat: Tensor, image: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """`branch(feat)[image, :, y, x]` for two 3×3 layers and a 1×1 one, or for 1×1 layers alone."""
    if not branch.training and _is_pointwise(branch):
        return branch(feat.permute(0, 2, 3, 1)[image, y, x, :, None, None]).flatten(1)
    if branch.training or not _is_standard(branch) or len(image) > SPARSE_SHARE * feat[:, 0].numel():
        return branch(feat).permute(0, 2, 3, 1)[image, y, x]
    if not len(image):
        return feat.new_zeros(0, branch[2].out_channels)
    rows, columns, inside = _window(feat, y, x, 2)
    patches = feat.permute(0, 2, 3, 1)[image[:, None, None], rows, columns].permute(0, 3, 1, 2) * inside
    hidden = _unpadded(branch[0], patches) * inside[..., 1:-1, 1:-1]  # the second layer pads with zeros too
    return branch[2](_unpadded(branch[1], hidden)).flatten(1)
