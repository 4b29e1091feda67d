"""Deformable convolution by `grid_sample`, which is a standard ONNX operator."""

import torch
from torch import Tensor
from torch.nn import functional as F


def deform_by_grid_sample(x: Tensor, offset: Tensor, mask: Tensor | None, weight: Tensor, stride: int) -> Tensor:
    """Tap by tap, and traceable for any batch and image size."""
    kernel_height, kernel_width = (int(side) for side in weight.shape[2:])
    rows = torch.arange(offset.shape[2], device=x.device).to(x.dtype)[:, None] * stride
    columns = torch.arange(offset.shape[3], device=x.device).to(x.dtype) * stride
    terms = []
    for tap in range(kernel_height * kernel_width):
        i, j = divmod(tap, kernel_width)
        y = (offset[:, 2 * tap] + (rows + (i - kernel_height // 2 + 0.5))) * 2 / x.shape[2] - 1
        z = (offset[:, 2 * tap + 1] + (columns + (j - kernel_width // 2 + 0.5))) * 2 / x.shape[3] - 1
        read = F.grid_sample(x, torch.stack([z, y], dim=-1), align_corners=False)
        terms.append(
            F.conv2d(read if mask is None else read * mask[:, tap : tap + 1], weight[:, :, i : i + 1, j : j + 1])
        )
    return sum(terms[1:], terms[0])
