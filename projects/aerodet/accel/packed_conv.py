"""A fixed convolution and what follows it as one oneDNN call, for inference on a CPU."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from aerodet.accel.devices import has_fast_bfloat16
from aerodet.compat.autocast import autocast_type
from aerodet.ops.capture import is_capturing
from aerodet.ops.device_forms import forms_for

AVAILABLE = (
    torch.__version__ >= "2.6"
    and torch.backends.mkldnn.is_available()  # not in PyTorch's builds for macOS
    and hasattr(torch.ops.mkldnn, "_reorder_convolution_weight")
)


def _working_type(x: Tensor) -> torch.dtype:
    return autocast_type("cpu") or x.dtype


def can_pack(x: Tensor) -> bool:
    """Return whether a `PackedConv` may run on the map `x`, here and now."""
    if not AVAILABLE or torch.is_grad_enabled() or is_capturing() or x.device.type != "cpu" or not len(x):
        return False
    if not forms_for(x.device).packed_convolutions:
        return False
    return (dtype := _working_type(x)) == torch.float32 or (dtype == torch.bfloat16 and has_fast_bfloat16("cpu"))


class Packable(ABC):
    """A layer that makes `PackedConv`s of its own."""

    @abstractmethod
    def pack(self) -> None:
        """Called by `fold_norms`, once the norms are folded and the weights are final."""


class PackedConv:
    """Its weights are put into oneDNN's layout once, where PyTorch would do so for every image."""

    def __init__(self, conv: torch.nn.Conv2d, rows: slice = slice(None), columns: slice = slice(None)) -> None:
        """Of `conv`, only the output channels `rows` and the input channels `columns`. The first has the bias."""
        self.conv, self.rows, self.columns = conv, rows, columns
        self.weight: Tensor | None = None

    def __call__(
        self, x: Tensor, activation: str = "none", times: Tensor | None = None, plus: Tensor | None = None
    ) -> Tensor:
        """`activation(conv(x) * times)`, or `activation(conv(x) + plus)`."""
        conv, ops, dtype = self.conv, torch.ops.mkldnn, _working_type(x)
        geometry: Sequence = (
            conv.padding,
            conv.stride,
            conv.dilation,
            x.shape[1] if conv.groups == conv.in_channels else conv.groups,
        )
        if self.weight is None or self.weight.dtype != dtype:
            dense = conv.weight[self.rows, self.columns].to(dtype).contiguous()
            self.bias = None if conv.bias is None or self.columns.start else conv.bias[self.rows].to(dtype)
            self.weight = ops._reorder_convolution_weight(dense, *geometry, x.shape)
        x = x.to(dtype).contiguous(memory_format=torch.channels_last)
        other, how = (plus, "add") if times is None else (times, "mul")
        if other is None:
            return ops._convolution_pointwise(x, self.weight, self.bias, *geometry, activation, [], "")
        after = None if activation == "none" else activation
        return ops._convolution_pointwise.binary(
            x, other.to(dtype), self.weight, self.bias, *geometry, how, None, after, [], ""
        )
