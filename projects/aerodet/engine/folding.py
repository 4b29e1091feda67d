"""Layers made over for inference: norms folded into their convolutions, and on a CPU the activation too."""

from typing import Any

import torch
from mmcv.cnn import ConvModule
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.utils.fusion import fuse_conv_bn_weights

from aerodet.models.layers.lean_conv import LeanConvModule
from aerodet.ops.capture import is_capturing

_ACTIVATIONS = {nn.SiLU: "swish", nn.ReLU: "relu", type(None): "none"}
_HAS_ONEDNN = torch.__version__ >= "2.6" and hasattr(torch.ops.mkldnn, "_reorder_convolution_weight")


class FoldedConvModule(ConvModule):
    """One oneDNN call, on weights that are put into its layout once rather than for every image."""

    _packed: Tensor | None = None

    def forward(self, x: Tensor, activate: bool = True, norm: bool = True) -> Tensor:
        plain = torch.is_grad_enabled() or is_capturing() or torch.is_autocast_enabled("cpu") or not activate
        if plain or x.device.type != "cpu" or x.dtype != torch.float32 or not len(x):
            return super().forward(x, activate, norm)
        conv: Any = self.conv
        geometry = conv.padding, conv.stride, conv.dilation, conv.groups
        if self._packed is None:
            self._packed = torch.ops.mkldnn._reorder_convolution_weight(conv.weight, *geometry, x.shape)
        activation = _ACTIVATIONS[type(getattr(self, "activate", None))]
        x = x.contiguous(memory_format=torch.channels_last)
        return torch.ops.mkldnn._convolution_pointwise(x, self._packed, conv.bias, *geometry, activation, [], "")


def fold_norms(model: nn.Module) -> nn.Module:
    """In place; the weights must not change afterwards.

    Only MMCV's `ConvModule` says for certain that a norm follows a convolution.
    """
    for layer in model.modules():
        if isinstance(layer, ConvModule) and layer.order[:2] == ("conv", "norm") and type(layer.conv) is nn.Conv2d:
            conv, norm = layer.conv, layer.norm
            if isinstance(norm, _BatchNorm) and norm.running_mean is not None and norm.running_var is not None:
                conv.weight, conv.bias = fuse_conv_bn_weights(
                    conv.weight, conv.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
                )
                setattr(layer, layer.norm_name, nn.Identity())
                usual = type(layer) in (ConvModule, LeanConvModule) and not layer.with_explicit_padding
                if _HAS_ONEDNN and usual and type(getattr(layer, "activate", None)) in _ACTIVATIONS:
                    layer.__class__ = FoldedConvModule
    return model
