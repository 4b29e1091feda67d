import copy
import random

import pytest
import torch
from mmcv.cnn import ConvModule
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

from aerodet.accel import lean_conv, wide_conv
from aerodet.ops import winograd
from aerodet.ops.device_forms import forms_of


def with_gradients(function, x, weight, direction):
    y = function(x, weight)
    return [y, *torch.autograd.grad(y, (x, weight), direction)]


def direct(x, weight):
    return F.conv2d(x, weight, padding=1)


@pytest.mark.parametrize("seed", range(20))
def test_values_and_gradients_equal_the_direct_convolution(seed, monkeypatch):
    pick = random.Random(seed)
    monkeypatch.setattr(winograd, "_VALUES_AT_ONCE", pick.choice([1, 300, 2000, 1 << 17]))
    images, inputs, outputs, height, width = (pick.randint(1, most) for most in (5, 6, 6, 19, 19))
    layout = pick.choice([torch.channels_last, torch.contiguous_format])
    x = torch.randn(images, inputs, height, width).double().to(memory_format=layout).requires_grad_()
    weight = torch.randn(outputs, inputs, 3, 3).double().requires_grad_()
    direction = torch.randn(images, outputs, height, width).double()
    assert_close(*(with_gradients(each, x, weight, direction) for each in (winograd.conv3x3, direct)))


def test_float32_stays_within_a_hundred_thousandth():
    tensors = torch.randn(2, 128, 16, 24), torch.randn(96, 128, 3, 3), torch.randn(2, 96, 16, 24)
    got = with_gradients(winograd.conv3x3, *(each.requires_grad_() for each in tensors))
    exact = with_gradients(direct, *(each.double() for each in tensors))
    for ours, right in zip(got, exact):
        assert (ours - right).norm() < 1e-5 * right.norm()


@pytest.fixture
def on_a_cpu_that_gains(monkeypatch):
    monkeypatch.setattr(wide_conv, "_suits_this_cpu", lambda: True)


@pytest.mark.parametrize("activation", ["SiLU", "ReLU"])
def test_a_wide_layer_trains_by_it_as_mmcvs_does_without(activation, on_a_cpu_that_gains, monkeypatch):
    calls = []
    monkeypatch.setattr(lean_conv, "conv3x3", lambda *args: calls.append(args) or winograd.conv3x3(*args))
    stock = ConvModule(48, 64, 3, padding=1, norm_cfg=dict(type="BN"), act_cfg=dict(type=activation))
    lean_conv.make_lean(lean := copy.deepcopy(stock))
    x, direction = torch.randn(3, 48, 12, 15, requires_grad=True), torch.randn(3, 64, 12, 15)
    results = []
    for layer in (lean, stock):
        y = layer(x)
        # Squaring keeps a value that rounds to the other side of ReLU's corner from changing the gradient.
        results.append([y, *torch.autograd.grad(y.square(), [x, *layer.parameters()], direction)])
    assert len(calls) == 1
    assert_close(*results, atol=1e-3, rtol=1e-3)


def test_other_convolutions_are_left_to_pytorch(on_a_cpu_that_gains):
    def suits(x=None, **changes):
        conv = nn.Conv2d(**dict(in_channels=64, out_channels=64, kernel_size=3, padding=1, bias=False) | changes)
        return wide_conv.suits_winograd(conv, torch.empty(2, 64, 16, 24) if x is None else x)

    assert suits()
    others = dict(stride=2, dilation=2, groups=2, padding=0, padding_mode="reflect", bias=True, out_channels=32)
    assert not any(suits(**{key: value}) for key, value in others.items())
    assert not suits(torch.empty(64, 64, 5, 5)) and not suits(torch.empty(1, 64, 8, 8))
    with torch.autocast("cpu"):
        assert not suits()
    with forms_of("cuda"):
        assert not suits()
    hooked = nn.Conv2d(64, 64, 3, padding=1, bias=False)
    hooked.register_forward_hook(lambda *args: None)
    assert not wide_conv.suits_winograd(hooked, torch.empty(2, 64, 16, 24))
