"""Which device to use, and in which precision. `ops.device_forms` has the forms that layers take on each."""

import os
from functools import cache
from pathlib import Path

import torch

from aerodet.errors import AerodetError


@cache
def has_fast_bfloat16(device_type: str) -> bool:
    """Return whether that kind of device has instructions for bfloat16. Emulated, it is slower than float32."""
    if device_type == "cuda":
        return torch.cuda.get_device_capability()[0] >= 8
    flags = Path("/proc/cpuinfo")
    return device_type == "cpu" and flags.exists() and "avx512_bf16" in flags.read_text()


def pick_device(name: str | None = None) -> torch.device:
    """Return the device of that name; without one, that of AERODET_DEVICE, else CUDA, else the CPU.

    Apple's MPS is used only when it is named.
    """
    name = name or os.environ.get("AERODET_DEVICE") or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise AerodetError(
            f"PyTorch cannot use the device {name!r}: {str(error).splitlines()[0][:120]}"
        ) from error
    return device


def wait_for(device: torch.device) -> None:
    """Wait until `device` has finished all the work that it was given."""
    if device.type == "mps":
        torch.mps.synchronize()
    elif device.type != "cpu":
        getattr(torch, device.type).synchronize(device)


def device_name(device: torch.device) -> str:
    """Return the device as a report should name it."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    threads = torch.get_num_threads()
    return f"{device}, 1 thread" if threads == 1 else f"{device}, {threads} threads"


def training_precision(amp: bool | str, device_type: str) -> torch.dtype | None:
    """Return the type that `optim_wrapper.amp` stands for on a device, or None for float32 throughout.

    "auto" and "native" both mean 16 bits on a GPU, and on a CPU that has instructions for bfloat16.
    """
    if amp in ("float16", "bfloat16"):
        return getattr(torch, str(amp))
    if amp not in (True, False, "auto", "native"):
        raise AerodetError(
            f"optim_wrapper.amp must be auto, native, True, False, float16 or bfloat16, not {amp!r}"
        )
    if device_type == "cuda" and amp:
        return torch.bfloat16 if has_fast_bfloat16("cuda") else torch.float16
    if amp is True or (amp and has_fast_bfloat16(device_type)):
        return torch.bfloat16
    return None
