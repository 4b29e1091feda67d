"""The one deformable convolution, and the choice of what backs it."""

import os
from functools import cache

import torch
from mmcv.ops import get_compiling_cuda_version, modulated_deform_conv2d
from mmengine.logging import print_log
from torch import Tensor

from aerodet.compat.mmcv_ext import has_compiled_mmcv
from aerodet.errors import AerodetError
from aerodet.ops.capture import is_capturing
from aerodet.ops.deform_grid import deform_by_grid_sample
from aerodet.ops.deform_portable import PortableDeformConv

BACKENDS = ("auto", "portable", "mmcv")
_requested: str | None = None


def use_backend(name: str | None) -> None:
    """For this process. None leaves the choice to AERODET_DEFORM_BACKEND, which defaults to "auto"."""
    global _requested
    _requested = name
    backend_for.cache_clear()


@cache
def backend_for(device_type: str) -> str:
    name = _requested or os.environ.get("AERODET_DEFORM_BACKEND") or "auto"
    if name not in BACKENDS:
        raise AerodetError(f"deform_backend must be one of {', '.join(BACKENDS)}, not {name!r}")
    available = has_compiled_mmcv() and (
        device_type == "cpu" or (device_type == "cuda" and get_compiling_cuda_version() != "not available")
    )
    if name == "mmcv" and not available:
        raise AerodetError(f"deform_backend 'mmcv' needs MMCV compiled for {device_type}; see docs/install.md")
    if name == "auto":
        name = "mmcv" if available and device_type == "cuda" else "portable"
    print_log(f"Deformable convolution on {device_type}: {name} back end", "current")
    return name


def deform_conv2d(
    x: Tensor, offset: Tensor, weight: Tensor, mask: Tensor | None = None, stride: int = 1
) -> Tensor:
    """A convolution, padded by half its kernel, whose taps read `x` bilinearly at shifted places.

    Outside the image it reads zeros. It computes in float32 even under autocast: half precision cannot tell
    positions on a large map apart.

    Args:
        x: (B, C, H, W)
        offset: (B, 2·T, H', W'), the shift in y and then in x of each of the T taps, in pixels of `x`.
        weight: (O, C, kernel height, kernel width), both odd.
        mask: (B, T, H', W'), a factor for each tap.
    """
    kernel = tuple(weight.shape[2:])
    taps, size = kernel[0] * kernel[1], [(side - 1) // stride + 1 for side in x.shape[2:]]
    if taps % 2 == 0 or weight.shape[1] != x.shape[1]:
        raise ValueError(
            f"weight must have {x.shape[1]} input channels and an odd kernel, not {tuple(weight.shape)}"
        )
    for name, tensor, channels in (("offset", offset, 2 * taps), ("mask", mask, taps)):
        if tensor is not None and tensor.shape != (x.shape[0], channels, *size):
            raise ValueError(
                f"{name} must have the shape {(x.shape[0], channels, *size)}, not {tuple(tensor.shape)}"
            )
    dtype = torch.promote_types(x.dtype, torch.float32)
    x, offset, weight, mask = (
        x.to(dtype),
        offset.to(dtype),
        weight.to(dtype),
        None if mask is None else mask.to(dtype),
    )
    with torch.autocast(x.device.type, enabled=False):
        if is_capturing():
            return deform_by_grid_sample(x, offset, mask, weight, stride)
        if backend_for(x.device.type) == "portable":
            return PortableDeformConv.apply(x, offset, mask, weight, stride)
        # MMCV's op without a mask refuses most batch sizes, and maps smaller than the kernel.
        mask = torch.ones_like(offset[:, :taps]) if mask is None else mask
        dense = (tensor.contiguous() for tensor in (x, offset, mask, weight))
        return modulated_deform_conv2d(*dense, None, stride, (kernel[0] // 2, kernel[1] // 2))
