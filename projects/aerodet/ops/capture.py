"""Whether a model is being turned into a graph, which wants plain operations."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

_exporting = False


@contextmanager
def exporting() -> Iterator[None]:
    """Within it, a capture counts as an export. Not every supported PyTorch tells one from a compilation."""
    global _exporting
    _exporting = True
    try:
        yield
    finally:
        _exporting = False


def is_exporting() -> bool:
    """Return whether the graph is for another runtime, which has ONNX's operators and fuses few of them."""
    return _exporting or torch.jit.is_tracing()


def is_compiling() -> bool:
    """Return whether the graph is for `torch.compile`."""
    has_compiler = hasattr(torch, "compiler") and hasattr(torch.compiler, "is_compiling")
    return has_compiler and torch.compiler.is_compiling() and not _exporting


def is_capturing() -> bool:
    """Return whether the model is being exported or compiled."""
    return is_exporting() or is_compiling()


def channels_last(x: Tensor) -> Tensor:
    """Return `x` in channels-last memory, except in an export, which has no layouts."""
    return x if is_exporting() else x.contiguous(memory_format=torch.channels_last)
