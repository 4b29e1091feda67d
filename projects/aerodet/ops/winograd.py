"""3×3 convolution with a quarter of the multiplications: Winograd's F(4×4, 3×3), after Lavin and Gray (2016).

The map is cut into tiles of 4×4 pixels. Once the tiles and the kernel are transformed, the convolution is 36
matrix products, one for each of a transformed tile's values. The transforms cost the same for each channel, so
the method pays in wide layers. Maps are channels-last, the stride is 1, and the padding is one pixel of zeros.

B images, T tiles, I input channels, O output channels.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

TILE = 4
_PATCH = TILE + 2  # a tile with the pixels around it
_POINTS = (0.0, 0.625, -0.625, 1.5, -1.5)  # with infinity. These round less than the usual 0, ±1 and ±2.
_VALUES_AT_ONCE = 1 << 17  # of a map, for each thread, so that its transformed tiles stay in the CPU's cache


class _Transforms(NamedTuple):
    patch: Tensor  # (36, 36)
    kernel: Tensor  # (36, 9)
    tile: Tensor  # (36, 16). Its transpose leads back from the products to pixels.


@cache
def _transforms(dtype: torch.dtype) -> _Transforms:
    """Return Toom and Cook's matrices, in two dimensions."""

    def evaluation(terms: int) -> np.ndarray:
        """The matrix that evaluates a polynomial at the points. At infinity that is its last coefficient."""
        return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])

    matrices = np.linalg.inv(evaluation(_PATCH)).T, evaluation(3), evaluation(TILE)
    return _Transforms(*(torch.from_numpy(np.kron(each, each)).to(dtype) for each in matrices))


def _transform_kernel(weight: Tensor) -> Tensor:
    """Return the (O, I, 3, 3) `weight` as the (36, I, O) matrices that `_convolve` takes."""
    outputs, inputs = weight.shape[:2]
    taps = weight.permute(2, 3, 1, 0).reshape(9, -1)
    return (_transforms(weight.dtype).kernel @ taps).view(-1, inputs, outputs)


def _padded(x: Tensor, margin: int) -> Tensor:
    """(B, C, H, W) as (B, rows, columns, C), with zeros up to whole tiles and for `margin` pixels all round."""
    below, right = (margin + -side % TILE for side in x.shape[2:])
    pixels = x.permute(0, 2, 3, 1)
    return F.pad(pixels, (0, 0, margin, right, margin, below)) if below or right else pixels


def _parts(shape: torch.Size) -> Iterator[tuple[slice, slice]]:
    """Divide (B, C, H, W) maps into parts that fit the cache: several images, or some rows of tiles of one."""
    images, channels, height, width = shape
    rows = TILE * max(_VALUES_AT_ONCE * torch.get_num_threads() // (TILE * width * channels), 1)
    together = max(rows // height, 1)
    for first in range(0, images, together):
        for top in range(0, height, rows):
            yield slice(first, first + together), slice(top, top + rows)


def _transformed(pixels: Tensor, side: int, matrix: Tensor) -> Tensor:
    """The squares of `side` pixels that start at each tile of (B, rows, columns, C), as (36, T, C)."""
    squares = pixels.unfold(1, side, TILE).unfold(2, side, TILE).permute(4, 5, 0, 1, 2, 3)
    return (matrix @ squares.reshape(side * side, -1)).view(_PATCH**2, -1, pixels.shape[3])


def _convolve(x: Tensor, kernel: Tensor, partner: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Return the convolution, and the gradient of `kernel` that follows if `partner` is the result's gradient."""
    transforms = _transforms(x.dtype)
    images, _, height, width = x.shape
    padded = _padded(x, margin=1)
    result = x.new_empty(images, padded.shape[1] - 2, padded.shape[2] - 2, kernel.shape[2])
    partner_tiles = None if partner is None else _padded(partner, margin=0)
    kernel_grad = kernel.new_zeros(() if partner is None else kernel.shape)
    for some, rows in _parts(x.shape):
        patches = _transformed(padded[some, rows.start : rows.stop + 2], _PATCH, transforms.patch)
        tiles = transforms.tile.T @ torch.bmm(patches, kernel).flatten(1)
        target = result[some, rows].unflatten(2, (-1, TILE)).unflatten(1, (-1, TILE)).permute(2, 4, 0, 1, 3, 5)
        target.copy_(tiles.view(target.shape))
        if partner_tiles is not None:
            kernel_grad.baddbmm_(patches.mT, _transformed(partner_tiles[some, rows], TILE, transforms.tile))
    return result[:, :height, :width].contiguous().permute(0, 3, 1, 2), kernel_grad


def _adjoint(weight: Tensor) -> Tensor:
    """The kernel whose convolution carries gradients back through that of `weight`, and the other way round."""
    return weight.flip(2, 3).transpose(0, 1)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        result, _ = _convolve(x, _transform_kernel(weight))
        return result.detach()  # no longer a view, so it may be changed in place

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        # <conv(x, w), grad> equals <x, conv(grad, adjoint of w)>. Differentiating the second form gives both
        # gradients from one transform of `grad`'s patches.
        x, weight = ctx.saved_tensors
        x_grad, kernel_grad = _convolve(grad, _transform_kernel(_adjoint(weight)), partner=x)
        taps = _transforms(x.dtype).kernel.T @ kernel_grad.flatten(1)
        adjoint_grad = taps.view(3, 3, *weight.shape[:2]).permute(3, 2, 0, 1)
        return x_grad, _adjoint(adjoint_grad)


def conv3x3(x: Tensor, weight: Tensor) -> Tensor:
    """Return `conv2d(x, weight, padding=1)` for (B, I, H, W) and (O, I, 3, 3) on the CPU, with its gradients."""
    return _Convolution.apply(x, weight)
