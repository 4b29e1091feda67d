"""Receptive-field attention convolution (Zhang et al., 2023), the core of PTCDet's WPFA.

C input channels, T = k² taps. The T·C wide parameters are ordered tap by tap: channel c of tap t is t·C + c.
"""

import math

import torch
from mmcv.cnn import ConvModule
from mmyolo.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from aerodet.accel.folding import CONV_MODULES
from aerodet.accel.packed_conv import Packable, PackedConv, can_pack
from aerodet.accel.stock import is_stock
from aerodet.models.layers.defaults import ACT, NORM
from aerodet.ops.capture import channels_last, is_compiling, is_exporting
from aerodet.ops.device_forms import forms_for

_NORM_TENSORS = ("running_mean", "running_var", "weight", "bias")


def _weigh(features: Tensor, pooled: Tensor, attention: Tensor) -> Tensor:
    """(B, T·C, H, W) `features` times their softmax weights, in the type of `features`."""
    with torch.autocast(features.device.type, enabled=False):  # on CUDA, autocast would widen the softmax
        logits = pooled.to(features.dtype).permute(0, 2, 3, 1).unsqueeze(3) * attention.to(features.dtype)
        return features * logits.softmax(3).flatten(3).permute(0, 3, 1, 2)


@MODELS.register_module()
class RFAConv(nn.Module, Packable):
    """`project(softmax over taps of (attention · avgpool(x)) · ReLU(BN(depthwise(x))))`"""

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int = 3, norm_cfg: dict = NORM, act_cfg: dict = ACT
    ) -> None:
        super().__init__()
        self.taps, self.channels = kernel_size**2, in_channels
        wide, padding = self.taps * in_channels, kernel_size // 2
        # Padding is a step of its own, since within the pooling it breaks CUDA's gradients: see `accel.pooling`.
        self.pad = nn.ZeroPad2d(padding)
        self.pool = nn.AvgPool2d(kernel_size, stride=1)
        # The grouped 1×1 convolution from C to T·C channels is one factor per tap and channel.
        self.attention = nn.Parameter(torch.empty(self.taps, in_channels).uniform_(-1, 1))
        self.features = ConvModule(wide, wide, kernel_size, padding=padding, groups=wide, norm_cfg=norm_cfg)
        self.project = ConvModule(wide, out_channels, 1, norm_cfg=norm_cfg, act_cfg=act_cfg)
        self.packed: list[tuple[PackedConv, PackedConv]] = []

    def _own(self, tap: int) -> slice:
        return slice(tap * self.channels, (tap + 1) * self.channels)

    def pack(self) -> None:
        """For inference, once the norms are folded."""
        if self._can_slice() and isinstance(self.features.norm, nn.Identity):
            taps = map(self._own, range(self.taps))
            self.packed = [
                (PackedConv(self.features.conv, own), PackedConv(self.project.conv, columns=own)) for own in taps
            ]

    def forward(self, x: Tensor) -> Tensor:
        x = channels_last(x)
        if forms_for(x.device).rfa_by_tap and not is_compiling() and self._can_slice():
            return self.by_tap(x)
        return self.at_once(x)

    def _can_slice(self) -> bool:
        """Whether the wide layers are the stock ones, which `by_tap` computes in slices without calling them."""
        wide = (self.features, self.project)
        return (
            all(is_stock(layer, *CONV_MODULES) and is_stock(layer.conv, nn.Conv2d) for layer in wide)
            and is_stock(self.features.norm, nn.BatchNorm2d, nn.Identity)
            and is_stock(self.features.activate, nn.ReLU)
        )

    def at_once(self, x: Tensor) -> Tensor:
        """Return the layer's output by few, wide kernels, which suit GPUs, compilers and SyncBN."""
        inputs = self.features(torch.cat([x] * self.taps, dim=1)), self.pool(self.pad(x)), self.attention
        if not torch.is_grad_enabled():
            return self.project(_weigh(*inputs))
        # The backward pass repeats the softmax, rather than keep a map T times as wide as the input.
        return self.project(checkpoint(_weigh, *inputs, use_reentrant=False, preserve_rng_state=False))

    def by_tap(self, x: Tensor) -> Tensor:
        """Return the layer's output by tensors no wider than `x`, so that a CPU works in its caches."""
        pooled = self.pool(self.pad(x))
        # exp2 is thrice as fast as exp, but is no ONNX operator.
        power, unit = (torch.exp, 1.0) if is_exporting() else (Tensor.exp2_, math.log2(math.e))
        factors = (self.attention * unit).to(pooled.dtype)[..., None, None]
        with torch.no_grad():
            shift = -torch.maximum(pooled * factors.amax(0), pooled * factors.amin(0))
        weights = [power(torch.addcmul(shift, pooled, factor)) for factor in factors]
        share = sum(weights[1:], weights[0]).reciprocal()
        project, total, packed = self.project.conv, None, self.packed and can_pack(x)
        for tap, weight in enumerate(weights):
            if packed:  # the weights are positive, so ReLU may follow the product
                depthwise, pointwise = self.packed[tap]
                total = pointwise(depthwise(x, "relu", times=weight.mul_(share)), plus=total)
                continue
            weighted = self._tap_features(x, self._own(tap)) * weight * share
            term = F.conv2d(weighted, project.weight[:, self._own(tap)], project.bias if tap == 0 else None)
            total = term if total is None else total.add_(term)
        return self.project.activate(self.project.norm(total))

    def _tap_features(self, x: Tensor, own: slice) -> Tensor:
        conv, norm = self.features.conv, self.features.norm
        bias = None if conv.bias is None else conv.bias[own]
        y = F.conv2d(x, conv.weight[own], bias, padding=conv.padding, groups=self.channels)
        if isinstance(norm, nn.BatchNorm2d):
            mean, variance, scale, shift = (getattr(norm, name)[own] for name in _NORM_TENSORS)
            y = F.batch_norm(y, mean, variance, scale, shift, norm.training, norm.momentum or 0, norm.eps)
        return y.relu_()
