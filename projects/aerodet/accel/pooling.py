"""Padded average pooling that is safe in a channels-last network.

On CUDA, many PyTorch releases give wrong gradients for it on channels-last input, and raise no error
(pytorch/pytorch 107201 and 188344).
"""

from torch import Tensor, nn

from aerodet.ops.device_forms import forms_for


class ChannelsFirstAvgPool2d(nn.AvgPool2d):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.contiguous() if forms_for(input.device).pools_channels_first else input)


def guard_padded_pooling(model: nn.Module) -> None:
    """Make each padded `AvgPool2d` of `model`, as in Res2Net or a user's block, read channels-first maps."""
    for layer in model.modules():
        if type(layer) is nn.AvgPool2d and layer.padding not in (0, (0, 0)):
            layer.__class__ = ChannelsFirstAvgPool2d
