"""What the hardware computes quickly."""

from functools import cache
from pathlib import Path

import torch


@cache
def has_fast_bfloat16(device_type: str) -> bool:
    """Elsewhere bfloat16 is emulated, and slower than float32."""
    if device_type == "cuda":
        return torch.cuda.get_device_capability()[0] >= 8
    flags = Path("/proc/cpuinfo")
    return device_type == "cpu" and flags.exists() and "avx512_bf16" in flags.read_text()
