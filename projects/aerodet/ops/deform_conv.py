"""The one deformable convolution, and the choice of what backs it."""

import os
from functools import cache

import torch
from mmcv.ops import get_compiling_cuda_version, modulated_deform_conv2d
from mmengine.logging import print_log
from torch import Tensor

from aerodet.compat.autocast import autocast_type
from aerodet.compat.mmcv_ext import has_compiled_mmcv
from aerodet.errors import AerodetError
from aerodet.ops.capture import is_capturing
from aerodet.ops.deform_grid import deform_by_grid_sample
from aerodet.ops.deform_portable import PortableDeformConv
from aerodet.ops.device_forms import forms_for

BACKENDS = ("auto", "portable", "torchvision", "mmcv")
_requested: str | None = None


def use_backend(name: str | None) -> None:
    """For this process. None leaves the choice to AERODET_DEFORM_BACKEND, which defaults to "auto"."""
    global _requested
    _requested = name
    _choose.cache_clear()


def _has_mmcv_op(device_type: str) -> bool:
    return has_compiled_mmcv() and (
        device_type == "cpu" or (device_type == "cuda" and get_compiling_cuda_version() != "not available")
    )


@cache
def _choose(device_type: str, preferred: tuple[str, ...]) -> str:
    name = _requested or os.environ.get("AERODET_DEFORM_BACKEND") or "auto"
    if name not in BACKENDS:
        raise AerodetError(f"deform_backend must be one of {', '.join(BACKENDS)}, not {name!r}")
    if name == "mmcv" and not _has_mmcv_op(device_type):
        raise AerodetError(f"deform_backend 'mmcv' needs MMCV compiled for {device_type}; see docs/install.md")
    if name == "auto":
        name = next(each for each in preferred if each != "mmcv" or _has_mmcv_op(device_type))
    print_log(f"Deformable convolution on {device_type}: {name} back end", "current")
    return name


def backend_for(device_type: str) -> str:
    """Return the name of the back end that `deform_conv2d` uses on that kind of device."""
    # The compiled ops sum their gradients in no fixed order, and torchvision's then refuses to run.
    if torch.are_deterministic_algorithms_enabled():
        return _choose(device_type, ("portable",))
    return _choose(device_type, forms_for(torch.device(device_type)).deform_backends)


def deform_conv2d(
    x: Tensor, offset: Tensor, weight: Tensor, mask: Tensor | None = None, stride: int = 1
) -> Tensor:
    """A convolution, padded by half its kernel, whose taps read `x` bilinearly at shifted places.

    Outside the image it reads zeros. Positions and the result are float32 even under autocast: half precision
    cannot tell places on a large map apart.

    Args:
        x: (B, C, H, W)
        offset: (B, 2·T, H', W'), the shift in y and then in x of each of the T taps, in pixels of `x`.
        weight: (O, C, kernel height, kernel width), both odd.
        mask: (B, T, H', W'), a factor for each tap.

    Returns:
        (B, O, H', W')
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
    product_type = (autocast_type(x.device.type) if forms_for(x.device).deform_in_half else None) or dtype
    with torch.autocast(x.device.type, enabled=False):
        if is_capturing():
            return deform_by_grid_sample(x, offset, mask, weight, stride)
        backend, padding = backend_for(x.device.type), (kernel[0] // 2, kernel[1] // 2)
        if backend == "portable":
            return PortableDeformConv.apply(x, offset, mask, weight, stride, product_type)
        if backend == "torchvision":
            from torchvision import ops  # an environment with compiled MMCV may lack it

            return ops.deform_conv2d(x, offset, weight, None, (stride, stride), padding, mask=mask)
        # MMCV's op without a mask refuses most batch sizes, and maps smaller than the kernel.
        mask = torch.ones_like(offset[:, :taps]) if mask is None else mask
        dense = (tensor.contiguous() for tensor in (x, offset, mask, weight))
        return modulated_deform_conv2d(*dense, None, stride, padding)
