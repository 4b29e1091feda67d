"""Keep freed memory in the process.

glibc hands every large block back to the kernel, so each CPU tensor is paid for again in page faults.
"""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGEST_ADAPTED_TO = 31 << 20  # glibc adapts to freed blocks of up to 32 MiB


def reuse_freed_memory() -> None:
    """Have glibc keep freed memory for the rest of this process. With another C library it does nothing."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 1 << 30)
        mallopt(_M_TRIM_THRESHOLD, (1 << 31) - 1)


def expect_large_blocks() -> None:
    """Have glibc keep up to 62 MiB of freed memory, as it does in any program that has once freed a large array.

    This sets nothing, so it suits a library: a program that has configured its allocator is not affected.
    """
    block = bytes(_LARGEST_ADAPTED_TO)  # whose pages are never touched
    del block
