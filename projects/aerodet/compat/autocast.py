"""Autocast's state on any device. Compiled MMCV comes with a PyTorch that has a function for each."""

import torch

_TAKES_DEVICE = torch.__version__ >= "2.4"


def autocast_type(device_type: str) -> torch.dtype | None:
    """Return the type that autocast computes in on that kind of device, or None where it is off."""
    if _TAKES_DEVICE:
        return torch.get_autocast_dtype(device_type) if torch.is_autocast_enabled(device_type) else None
    if device_type == "cpu":
        return torch.get_autocast_cpu_dtype() if torch.is_autocast_cpu_enabled() else None
    return torch.get_autocast_gpu_dtype() if torch.is_autocast_enabled() else None
