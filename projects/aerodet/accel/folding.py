"""Layers made over for inference: norms folded into their convolutions, and on a CPU the activation too."""

from mmcv.cnn import ConvModule
from mmengine.model.utils import _BatchNormXd
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from aerodet.accel.lean_conv import LeanConvModule
from aerodet.accel.packed_conv import Packable, PackedConv, can_pack
from aerodet.accel.stock import inherits, is_stock

BATCH_NORMS = (nn.BatchNorm2d, nn.SyncBatchNorm, _BatchNormXd)  # MMEngine turns a SyncBN into the last
_ACTIVATIONS = {nn.SiLU: "swish", nn.ReLU: "relu"}


class FoldedConvModule(ConvModule):
    """A `ConvModule` without its norm, which on a CPU runs as one oneDNN call."""

    packed: PackedConv

    def forward(self, x: Tensor, activate: bool = True, norm: bool = True) -> Tensor:
        if activate and can_pack(x) and is_stock(self.conv, nn.Conv2d) and is_stock(self.norm, nn.Identity):
            if not self.with_activation:
                return self.packed(x)
            if is_stock(self.activate, *_ACTIVATIONS):
                return self.packed(x, _ACTIVATIONS[type(self.activate)])
        return super().forward(x, activate, norm)


CONV_MODULES = (ConvModule, LeanConvModule, FoldedConvModule)  # all compute the same


def _can_fold(layer: nn.Module) -> bool:
    """Only `ConvModule`'s own `forward` says for certain that the norm follows the convolution."""
    if not inherits(layer, "forward", ConvModule, LeanConvModule):
        return False
    conv_module: ConvModule = layer
    return (
        conv_module.order[:2] == ("conv", "norm")
        and is_stock(conv_module.conv, nn.Conv2d)
        and is_stock(conv_module.norm, *BATCH_NORMS)
        and conv_module.norm.running_mean is not None
    )


def _fold(layer: ConvModule) -> None:
    # The result is a copy, since some heads share one convolution among levels with different norms.
    layer.conv = fuse_conv_bn_eval(layer.conv.eval(), layer.norm.eval())
    setattr(layer, layer.norm_name, nn.Identity())
    layer.fast_conv_bn_eval_forward = None
    pads_with_zeros = not layer.with_explicit_padding and not isinstance(layer.conv.padding, str)
    if type(layer) in CONV_MODULES and pads_with_zeros:
        layer.__class__, layer.packed = FoldedConvModule, PackedConv(layer.conv)


def fold_norms(model: nn.Module) -> nn.Module:
    """Fold each batch norm into the convolution before it, in place. The weights must not change afterwards.

    A layer with a `forward` of its own, or with a hook on its convolution or norm, stays as it is.

    Returns:
        `model`.
    """
    for layer in list(model.modules()):
        if _can_fold(layer):
            _fold(layer)
    for layer in model.modules():
        if isinstance(layer, Packable):
            layer.pack()
    return model
