"""Deformable convolution by `grid_sample`, which is a standard ONNX operator."""

import torch
from torch import Tensor
from torch.nn import functional as F


def _places(shifts: Tensor, cells: Tensor, taps: list[float], side: int) -> Tensor:
    """Where each tap reads along one axis, from −1 to 1 across the input's `side`."""
    starts = torch.tensor(taps, dtype=shifts.dtype, device=shifts.device)[:, None, None] + cells
    return (shifts + starts) * 2 / side - 1


def sum_of_taps(x: Tensor, grids: Tensor, mask: Tensor | None, kernels: Tensor) -> Tensor:
    """Return the sum over T taps of a 1×1 convolution of what each tap reads.

    Args:
        x: The (B, C, H, W) map.
        grids: (B, T, H', W', 2), where each tap reads it.
        mask: What each tap's values are multiplied by, if anything.
        kernels: (T, O, C, 1, 1).
    """
    terms = []
    for tap in range(len(kernels)):
        read = F.grid_sample(x, grids[:, tap], align_corners=False)
        terms.append(F.conv2d(read if mask is None else read * mask[:, tap : tap + 1], kernels[tap]))
    return sum(terms[1:], terms[0])


def deform_by_grid_sample(x: Tensor, offset: Tensor, mask: Tensor | None, weight: Tensor, stride: int) -> Tensor:
    """Return what `deform_conv2d` does for these arguments, traceable for any batch and image size."""
    height, width = (int(side) for side in weight.shape[2:])
    taps = [divmod(tap, width) for tap in range(height * width)]
    rows, columns = (torch.arange(side, device=x.device).to(x.dtype) * stride for side in offset.shape[2:])
    down = _places(offset[:, 0::2], rows[:, None], [i - height // 2 + 0.5 for i, _ in taps], x.shape[2])
    across = _places(offset[:, 1::2], columns, [j - width // 2 + 0.5 for _, j in taps], x.shape[3])
    kernels = weight.flatten(2).permute(2, 0, 1)[..., None, None]
    return sum_of_taps(x, torch.stack([across, down], dim=-1), mask, kernels)
