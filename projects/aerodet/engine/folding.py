"""Batch norms folded into their convolutions, for inference."""

from mmcv.cnn import ConvModule
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.utils.fusion import fuse_conv_bn_weights


def fold_norms(model: nn.Module) -> nn.Module:
    """In place. Only MMCV's `ConvModule` says for certain that a norm follows a convolution."""
    for layer in model.modules():
        if isinstance(layer, ConvModule) and layer.order[:2] == ("conv", "norm") and type(layer.conv) is nn.Conv2d:
            conv, norm = layer.conv, layer.norm
            if isinstance(norm, _BatchNorm) and norm.running_mean is not None and norm.running_var is not None:
                conv.weight, conv.bias = fuse_conv_bn_weights(
                    conv.weight, conv.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
                )
                setattr(layer, layer.norm_name, nn.Identity())
    return model
