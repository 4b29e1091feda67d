"""Whether a model is being turned into a graph, which wants plain operations."""

import torch


def is_compiling() -> bool:
    return hasattr(torch, "compiler") and hasattr(torch.compiler, "is_compiling") and torch.compiler.is_compiling()


def is_capturing() -> bool:
    return torch.jit.is_tracing() or is_compiling()
