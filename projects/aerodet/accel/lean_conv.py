"""Convolution, batch norm and activation for training: faster if wide, and keeping two maps rather than three."""

from typing import Any

import torch
from mmcv.cnn import ConvModule
from torch import Tensor, nn
from torch.nn import functional as F

from aerodet.accel.stock import is_stock
from aerodet.accel.wide_conv import suits_winograd
from aerodet.ops.capture import is_capturing
from aerodet.ops.device_forms import forms_for
from aerodet.ops.winograd import conv3x3

RECOMPUTE_FROM = 1 << 20  # values in a map. Smaller ones take little memory, and recomputing costs time.


class _NormSiLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, norm: Any) -> Tensor:
        y, mean, inverse = torch.native_batch_norm(
            x, weight, bias, norm.running_mean, norm.running_var, True, norm.momentum, norm.eps
        )
        ctx.save_for_backward(x, weight, bias, mean, inverse)
        ctx.eps = norm.eps
        return F.silu(y, inplace=True)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple:
        x, weight, bias, mean, inverse = ctx.saved_tensors
        y = F.batch_norm(x, mean, torch.zeros_like(mean), weight * inverse, bias, eps=1.0)
        torch.ops.aten.silu_backward.grad_input(grad, y, grad_input=y)
        return *torch.ops.aten.native_batch_norm_backward(
            y, x, weight, None, None, mean, inverse, True, ctx.eps, [True] * 3
        ), None


class LeanConvModule(ConvModule):
    """The same parameters and results. `make_lean` turns existing layers into it."""

    def forward(self, x: Tensor, activate: bool = True, norm: bool = True) -> Tensor:
        layer = self.norm
        if not (activate and norm and layer.training and torch.is_grad_enabled()):
            return super().forward(x, activate, norm)
        x = conv3x3(x, self.conv.weight) if suits_winograd(self.conv, x) else self.conv(x)
        if not is_stock(self.activate, nn.SiLU):
            return self.activate(layer(x))
        plain = is_capturing() or not is_stock(layer, nn.BatchNorm2d) or layer.momentum is None
        if plain or not forms_for(x.device).recompute_norms or x.numel() < RECOMPUTE_FROM:
            return F.silu(layer(x))  # in place, autograd would first copy the map
        layer.num_batches_tracked.add_(1)
        return _NormSiLU.apply(x, layer.weight, layer.bias, layer)


def make_lean(model: nn.Module) -> None:
    """Turn each plain convolution, batch norm and activation in `model` into a `LeanConvModule`, in place."""
    for layer in model.modules():
        if (
            type(layer) is ConvModule
            and layer.order == ("conv", "norm", "act")
            and not layer.with_explicit_padding
        ):
            norm = layer.norm
            usual = isinstance(norm, nn.modules.batchnorm._BatchNorm) and norm.affine and norm.track_running_stats
            if usual and layer.with_activation:
                layer.__class__ = LeanConvModule
