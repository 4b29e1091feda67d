import copy

import plain
import pytest
import torch
from helpers import randomise_norms
from mmcv.cnn import fuse_conv_bn
from mmyolo.models.layers import CSPLayerWithTwoConv
from torch.testing import assert_close

from aerodet.models import MFEA, WPFA, C2f, RFAConv

CASES = {
    "rfa by tap": (lambda: RFAConv(6, 10), RFAConv.by_tap, plain.rfa_conv),
    "rfa at once": (lambda: RFAConv(6, 10), RFAConv.at_once, plain.rfa_conv),
    "rfa 5x5": (lambda: RFAConv(6, 4, 5), RFAConv.forward, plain.rfa_conv),
    "mfea": (lambda: MFEA(6, channel_reduction=2), MFEA.forward, plain.mfea),
}


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("case", CASES)
def test_outputs_and_gradients_equal_the_plain_formula(case, training):
    build, fast, formula = CASES[case]
    layer = randomise_norms(build()).double().train(training)
    x = torch.randn(3, 6, 7, 11, dtype=torch.double, requires_grad=True)
    got, expected = fast(layer, x), formula(layer, x)
    assert_close(got, expected)
    inputs, direction = [x, *layer.parameters()], torch.randn_like(got)
    assert_close(torch.autograd.grad(got, inputs, direction), torch.autograd.grad(expected, inputs, direction))


@pytest.mark.parametrize("case", CASES)
def test_folding_the_norms_changes_nothing(case):
    build, fast, _ = CASES[case]
    layer, x = randomise_norms(build()).eval(), torch.randn(2, 6, 5, 9)
    assert_close(fast(fuse_conv_bn(copy.deepcopy(layer)), x), fast(layer, x), atol=1e-5, rtol=1e-4)


def test_both_rfa_paths_keep_the_same_running_statistics():
    first = RFAConv(4, 4)
    second, x = copy.deepcopy(first), torch.randn(2, 4, 6, 9) + 1
    first.by_tap(x)
    second.at_once(x)
    assert first.features.bn.running_mean.abs().min() > 0
    assert_close(first.features.bn.running_mean, second.features.bn.running_mean)
    assert_close(first.features.bn.running_var, second.features.bn.running_var)


def test_rfa_softmax_does_not_overflow():
    layer, x = RFAConv(4, 4).eval(), torch.randn(2, 4, 6, 9) * 3000
    assert_close(layer(x), plain.rfa_conv(layer, x), rtol=1e-2, atol=1e-1)


def test_an_empty_c2f_is_mmyolos_block():
    stock, ours = randomise_norms(CSPLayerWithTwoConv(8, 12, num_blocks=2)), C2f(8, 12, num_blocks=2)
    ours.load_state_dict(stock.state_dict())
    x = torch.randn(2, 8, 5, 7)
    assert_close(ours(x), stock(x))


def test_wpfa_replaces_each_second_convolution():
    blocks = WPFA(8, 8, num_blocks=2).blocks
    assert [(isinstance(b.conv1, RFAConv), isinstance(b.conv2, RFAConv)) for b in blocks] == [(False, True)] * 2
