"""Deformable convolution in plain PyTorch, for any device.

In channels-last memory a pixel is a row of C values, so a bilinear read is a weighted sum of four rows, which
is what `embedding_bag` does. A dense product over the T taps of each output pixel follows. Both run on a few
thousand pixels at a time, and backward repeats the reads, so nothing T times as wide as the input is stored.
"""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.grad import conv2d_weight

from aerodet.ops.device_forms import forms_for


def _rows(maps: Tensor) -> Tensor:
    """(B, C, H, W) as (B·H·W, C)"""
    return maps.permute(0, 2, 3, 1).reshape(-1, maps.shape[1]).contiguous()


def _product(rows: Tensor, matrix: Tensor) -> Tensor:
    """`rows @ matrix.T`. On a CPU, the convolution library is up to twice as fast at it as the BLAS."""
    if not forms_for(rows.device).deform_by_convolution:
        return rows @ matrix.T
    return _rows(F.conv2d(rows[None, :, None].permute(0, 3, 1, 2), matrix[..., None, None]))


def _transposed_product(left: Tensor, right: Tensor) -> Tensor:
    """`left.T @ right`, likewise."""
    if not forms_for(left.device).deform_by_convolution:
        return left.T @ right
    grad, maps = (rows[None, :, None].permute(0, 3, 1, 2) for rows in (left, right))
    return conv2d_weight(maps, (left.shape[1], right.shape[1], 1, 1), grad).flatten(1)


class _Reads:
    """Where each tap reads, as (B·H'·W', T) planes, and the four rows and weights of each read."""

    def __init__(
        self, shape: torch.Size, offset: Tensor, mask: Tensor | None, kernel: torch.Size, stride: int
    ) -> None:
        batch, _, height, width = shape
        self.forms = forms_for(offset.device)
        self.rows_per_image, self.pixels_per_image = height * width, offset.shape[2] * offset.shape[3]
        taps = torch.arange(kernel.numel(), device=offset.device)
        shifts = offset.unflatten(1, (-1, 2)).permute(2, 0, 3, 4, 1)
        rows, columns = (torch.arange(side, device=offset.device) * stride for side in offset.shape[2:])
        y = (rows[:, None] + taps // kernel[1] - kernel[0] // 2).to(offset.dtype)[:, None]
        x = (columns[:, None] + taps % kernel[1] - kernel[1] // 2).to(offset.dtype)
        (top, bottom), self.y_weights, self.y_slopes = self._axis(shifts[0].contiguous() + y, height)
        (left, right), self.x_weights, self.x_slopes = self._axis(shifts[1].contiguous() + x, width)
        first = torch.arange(batch, device=offset.device, dtype=torch.int32).view(-1, 1, 1, 1) * (height * width)
        top, bottom = first.add(top, alpha=width), first.add(bottom, alpha=width)
        self.mask = None if mask is None else mask.permute(0, 2, 3, 1).contiguous()
        above, below = self.y_weights if self.mask is None else (w * self.mask for w in self.y_weights)
        self.indices = top.new_empty(*top.shape, 4)
        self.weights = above.new_empty(*top.shape, 4)
        for corner, (row, row_weight) in zip((0, 2), ((top, above), (bottom, below))):
            for side, (column, column_weight) in enumerate(zip((left, right), self.x_weights)):
                torch.add(row, column, out=self.indices[..., corner + side])
                torch.mul(row_weight, column_weight, out=self.weights[..., corner + side])
        self.indices, self.weights = self.indices.view(-1, len(taps), 4), self.weights.view(-1, len(taps), 4)

    @staticmethod
    def _axis(position: Tensor, size: int) -> tuple[tuple[Tensor, Tensor], ...]:
        """The two neighbours along one axis, their weights, and whether each lies in the image."""
        position = position.nan_to_num_(-2).clamp_(-2, size)
        low = position.floor()
        fraction = position.sub_(low)
        first, second = low.clamp(0, size - 1), low.add(1).clamp_(0, size - 1)
        # In floats, as comparisons are slow on a CPU: 1 where clamping changed nothing, else 0.
        inside = (first - low).abs_().neg_().add_(1).relu_(), (second - low).sub_(1).abs_().neg_().add_(1).relu_()
        return (first.int(), second.int()), ((1 - fraction).mul_(inside[0]), fraction * inside[1]), inside

    def chunks(self, channels: int) -> Iterator[slice]:
        pixels, taps, _ = self.indices.shape
        count = math.ceil(pixels * taps * channels / self.forms.deform_values_at_once)
        step = math.ceil(pixels / count)
        return (slice(start, min(start + step, pixels)) for start in range(0, pixels, step))

    def sample(self, table: Tensor, chunk: slice) -> Tensor:
        """(pixels, T·C)"""
        indices = self.indices[chunk]
        sums = F.embedding_bag(
            indices.view(-1, 4), table, mode="sum", per_sample_weights=self.weights[chunk].view(-1, 4)
        )
        return sums.view(len(indices), -1)

    def scatter(self, grad_samples: Tensor, chunk: slice, grad_table: Tensor) -> None:
        """The transpose of `sample`, as another `embedding_bag` over the reads sorted by row."""
        rows, order = self.indices[chunk].flatten().sort()
        if self.forms.deform_reads_bounds:
            first, last = int(rows[0]), int(rows[-1])
        else:  # all rows of the chunk's images, which the host knows without waiting for the device
            first = chunk.start // self.pixels_per_image * self.rows_per_image
            last = math.ceil(chunk.stop / self.pixels_per_image) * self.rows_per_image - 1
        starts = torch.searchsorted(rows, torch.arange(first, last + 1, device=rows.device, dtype=rows.dtype))
        weights = self.weights[chunk].flatten().index_select(0, order)
        grad_table[first : last + 1] += F.embedding_bag(
            order >> 2, grad_samples, starts, mode="sum", per_sample_weights=weights
        )

    def weight_gradients(self, grad_samples: Tensor, chunk: slice, table: Tensor) -> Tensor:
        """For each read of a row, that row's dot product with its sample's gradient."""
        indices = self.indices[chunk].flatten()
        reads = torch.arange(len(indices), device=indices.device, dtype=indices.dtype)
        return torch.ops.aten._embedding_bag_per_sample_weights_backward(
            grad_samples, table, indices, reads[::4].contiguous(), reads >> 2, 0
        )

    def chain(self, grad_weights: Tensor) -> tuple[Tensor, Tensor]:
        """From the gradients of the four weights to those of offset and mask."""
        (above, below), (left, right) = self.y_weights, self.x_weights
        a, b, c, d = grad_weights.view(*above.shape, 4).movedim(-1, 0).contiguous()
        top, bottom = (a * left).addcmul_(b, right), (c * left).addcmul_(d, right)
        west, east = (a * above).addcmul_(c, below), (b * above).addcmul_(d, below)
        grad_y = (bottom * self.y_slopes[1]).addcmul_(top, self.y_slopes[0], value=-1)
        grad_x = east.mul_(self.x_slopes[1]).addcmul_(west, self.x_slopes[0], value=-1)
        if self.mask is not None:
            grad_y, grad_x = grad_y.mul_(self.mask), grad_x.mul_(self.mask)
        grad_offset = torch.stack([grad_y, grad_x], dim=-1).flatten(3)
        return grad_offset.permute(0, 3, 1, 2), top.mul_(above).addcmul_(bottom, below).permute(0, 3, 1, 2)


class PortableDeformConv(torch.autograd.Function):
    """Positions and reads are in the type of `x`, and the matrix products in `product_type`."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        offset: Tensor,
        mask: Tensor | None,
        weight: Tensor,
        stride: int,
        product_type: torch.dtype,
    ) -> Tensor:
        ctx.save_for_backward(x, offset, mask, weight)
        ctx.stride, ctx.product_type = stride, product_type
        reads = _Reads(x.shape, offset, mask, weight.shape[2:], stride)
        table, matrix = _rows(x.detach()), _rows(weight.detach()).view(len(weight), -1).to(product_type)
        out = x.new_empty(len(x), *offset.shape[2:], len(weight))
        for chunk in reads.chunks(x.shape[1]):
            out.view(-1, len(weight))[chunk] = _product(reads.sample(table, chunk).to(product_type), matrix)
        return out.permute(0, 3, 1, 2).detach()  # not a view, so that callers may work in place

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, offset, mask, weight = ctx.saved_tensors
        reads = _Reads(x.shape, offset, mask, weight.shape[2:], ctx.stride)
        table, matrix, grad = _rows(x.detach()), _rows(weight.detach()).view(len(weight), -1), _rows(grad)
        grad_table, grad_matrix = torch.zeros_like(table), torch.zeros_like(matrix)
        grad_weights = torch.empty_like(reads.weights)
        grad, transposed = grad.to(ctx.product_type), matrix.T.to(ctx.product_type).contiguous()
        with torch.autocast(x.device.type, enabled=False):
            for chunk in reads.chunks(x.shape[1]):
                grad_matrix += _transposed_product(grad[chunk], reads.sample(table, chunk).to(grad.dtype))
                grad_samples = _product(grad[chunk], transposed).to(x.dtype).view(-1, x.shape[1])
                reads.scatter(grad_samples, chunk, grad_table)
                grad_weights[chunk].view(-1).copy_(reads.weight_gradients(grad_samples, chunk, table))
        grad_offset, grad_mask = reads.chain(grad_weights)
        grad_x, grad_weight = (
            rows.view(len(like), *like.shape[2:], -1).permute(0, 3, 1, 2)
            for rows, like in ((grad_table, x), (grad_matrix, weight))
        )
        return grad_x, grad_offset, None if mask is None else grad_mask, grad_weight, None, None
