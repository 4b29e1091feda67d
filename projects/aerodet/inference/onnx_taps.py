"""The deformable convolution's loop over taps as one captured operator, which is spelt out only in ONNX.

The exporter reasons about the symbolic shape of every operator that it captures. For CPDD's thousands of them,
that would take minutes. Importing this module needs `onnxscript`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
from onnxscript import opset18
from torch import Tensor

from aerodet.ops import deform_grid

_operator = torch.library.custom_op("aerodet::sum_of_taps", deform_grid.sum_of_taps, mutates_args=())


@_operator.register_fake
def _result_like(x: Tensor, grids: Tensor, mask: Tensor | None, kernels: Tensor) -> Tensor:
    return x.new_empty(x.shape[0], kernels.shape[1], *grids.shape[2:4])


def _in_onnx(x: Any, grids: Any, mask: Any, kernels: Any) -> Any:
    op: Any = opset18  # its annotations are for scripts, not for calls like these
    total = None
    for tap in range(kernels.shape[0]):
        index = op.Constant(value_int=tap)
        read = op.GridSample(x, op.Gather(grids, index, axis=1), align_corners=0)
        if mask is not None:
            read = op.Mul(read, op.Gather(mask, op.Constant(value_ints=[tap]), axis=1))
        term = op.Conv(read, op.Gather(kernels, index, axis=0), kernel_shape=[1, 1])
        total = term if total is None else op.Add(total, term)
    return total


@contextmanager
def taps_as_one_operator() -> Iterator[dict[Callable, Any]]:
    """Within it, a capture holds that operator. It yields the exporter's `custom_translation_table`."""
    with patch.object(deform_grid, "sum_of_taps", _operator):
        yield {torch.ops.aerodet.sum_of_taps.default: _in_onnx}
