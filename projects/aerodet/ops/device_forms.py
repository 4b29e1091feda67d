"""The one table that chooses, by device, among forms of a computation that give the same result.

A CPU is fastest while its data stays in its caches, and skips whatever work it can. An accelerator is fastest
with few, wide kernels of fixed shapes, and without waits for the host.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Forms:
    """How one kind of device computes."""

    rfa_by_tap: bool  # RFAConv works one tap at a time, rather than on all taps at once
    sparse_box_branch: bool  # a head predicts boxes at candidate points only. cuDNN would tune for each count.
    recompute_norms: bool  # the backward pass repeats batch norm rather than keep its output
    packed_convolutions: bool  # inference uses oneDNN's fused calls


_CPU = Forms(rfa_by_tap=True, sparse_box_branch=True, recompute_norms=True, packed_convolutions=True)
_ACCELERATOR = Forms(rfa_by_tap=False, sparse_box_branch=False, recompute_norms=False, packed_convolutions=False)
_forced: str | None = None


def forms_for(device: torch.device) -> Forms:
    """The forms to use for tensors on `device`."""
    return _CPU if (_forced or device.type) == "cpu" else _ACCELERATOR


@contextmanager
def forms_of(device_type: str | None) -> Iterator[None]:
    """Within it, every device uses the forms of `device_type`, so that a CPU can run a GPU's code."""
    global _forced
    before, _forced = _forced, device_type
    try:
        yield
    finally:
        _forced = before
