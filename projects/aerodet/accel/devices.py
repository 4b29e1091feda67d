"""What the hardware computes quickly."""

from functools import cache
from pathlib import Path

import torch

from aerodet.errors import AerodetError


@cache
def has_fast_bfloat16(device_type: str) -> bool:
    """Elsewhere bfloat16 is emulated, and slower than float32."""
    if device_type == "cuda":
        return torch.cuda.get_device_capability()[0] >= 8
    flags = Path("/proc/cpuinfo")
    return device_type == "cpu" and flags.exists() and "avx512_bf16" in flags.read_text()


def pick_device(name: str | None = None) -> torch.device:
    """The device of that name; without one, a CUDA device if there is one, and else the CPU."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise AerodetError(
            f"PyTorch cannot use the device {name!r}: {str(error).splitlines()[0][:120]}"
        ) from error
    return device


def training_precision(amp: bool | str, device_type: str) -> torch.dtype | None:
    """The type that `optim_wrapper.amp` stands for on a device, or None for float32 throughout."""
    if amp in ("float16", "bfloat16"):
        return getattr(torch, str(amp))
    if amp not in (True, False, "auto", "native"):
        raise AerodetError(
            f"optim_wrapper.amp must be auto, native, True, False, float16 or bfloat16, not {amp!r}"
        )
    if device_type == "cuda" and amp:
        return torch.bfloat16 if has_fast_bfloat16("cuda") else torch.float16
    if amp is True or (amp == "native" and has_fast_bfloat16(device_type)):
        return torch.bfloat16
    return None
