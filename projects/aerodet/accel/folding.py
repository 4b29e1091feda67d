"""Layers made over for inference: norms folded into their convolutions, and on a CPU the activation too."""

from mmcv.cnn import ConvModule
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.utils.fusion import fuse_conv_bn_weights

from aerodet.accel.lean_conv import LeanConvModule
from aerodet.accel.packed_conv import PackedConv, can_pack
from aerodet.models import MFEA, RFAConv

_ACTIVATIONS = {nn.SiLU: "swish", nn.ReLU: "relu", type(None): "none"}


class FoldedConvModule(ConvModule):
    packed: PackedConv

    def forward(self, x: Tensor, activate: bool = True, norm: bool = True) -> Tensor:
        if not activate or not can_pack(x):
            return super().forward(x, activate, norm)
        return self.packed(x, _ACTIVATIONS[type(getattr(self, "activate", None))])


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
                if usual and type(getattr(layer, "activate", None)) in _ACTIVATIONS:
                    layer.__class__, layer.packed = FoldedConvModule, PackedConv(conv)  # type: ignore[assignment]
    for layer in model.modules():
        if isinstance(layer, MFEA | RFAConv):
            layer.pack()
    return model
