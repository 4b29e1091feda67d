"""The one table that chooses, by device, among forms of a computation that give the same result.

A CPU is fastest while its data stays in its caches, and skips whatever work it can. An accelerator is fastest
with few, wide kernels of fixed shapes, and without waits for the host.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import torch


@dataclass(frozen=True)
class Forms:
    """How one kind of device computes."""

    rfa_by_tap: bool  # RFAConv works one tap at a time, rather than on all taps at once
    sparse_box_branch: bool  # a head predicts boxes at candidate points only. cuDNN would tune for each count.
    recompute_norms: bool  # the backward pass repeats batch norm rather than keep its output
    synchronised_norms: bool  # batch norms can share their statistics among ranks
    packed_convolutions: bool  # inference uses oneDNN's fused calls
    winograd: bool  # wide 3×3 convolutions in float32 may train by Winograd's method; cuDNN chooses for itself
    pools_channels_first: bool  # padded average pooling avoids its channels-last kernel
    nms_on_device: bool  # a batch is suppressed where it lies, rather than image by image in OpenCV
    deform_backends: tuple[str, ...]  # the deformable convolution's back ends; the first that is there is used
    # Of the portable back end:
    deform_values_at_once: int  # how many sampled values a chunk holds
    deform_by_convolution: bool  # its matrix products run as 1×1 convolutions, which oneDNN does faster
    deform_in_half: bool  # under autocast, those products run in 16 bits
    deform_reads_bounds: bool  # the host reads which rows a chunk touches, and the backward pass skips the rest


_CPU = Forms(
    rfa_by_tap=True,
    sparse_box_branch=True,
    recompute_norms=True,
    synchronised_norms=False,
    packed_convolutions=True,
    winograd=True,
    pools_channels_first=False,
    nms_on_device=False,
    deform_backends=("portable",),
    deform_values_at_once=1 << 21,
    deform_by_convolution=True,
    deform_in_half=False,
    deform_reads_bounds=True,
)
_CUDA = Forms(
    rfa_by_tap=False,
    sparse_box_branch=False,
    recompute_norms=False,
    synchronised_norms=True,
    packed_convolutions=False,
    winograd=False,
    pools_channels_first=True,
    nms_on_device=True,
    deform_backends=("mmcv", "torchvision"),
    deform_values_at_once=1 << 26,
    deform_by_convolution=False,
    deform_in_half=True,
    deform_reads_bounds=False,
)
# Apple's MPS, for one, has no float64 for the suppression, and no backward pass for torchvision's op.
_OTHER = replace(_CUDA, synchronised_norms=False, nms_on_device=False, deform_backends=("portable",))
FORMS = {"cpu": _CPU, "cuda": _CUDA}
_forced: str | None = None


def forms_for(device: torch.device) -> Forms:
    """Return the forms to use for tensors on `device`."""
    return FORMS.get(_forced or device.type, _OTHER)


@contextmanager
def forms_of(device_type: str | None) -> Iterator[None]:
    """Within it, every device uses the forms of `device_type`, so that a CPU can run a GPU's code."""
    global _forced
    before, _forced = _forced, device_type
    try:
        yield
    finally:
        _forced = before
