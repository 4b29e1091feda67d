import copy

import pytest
import torch
from mmyolo.models.layers import CSPLayerWithTwoConv
from torch.testing import assert_close

import plain
from aerodet.accel.folding import BATCH_NORMS, fold_norms
from aerodet.models import GAM, MFEA, WPFA, C2f, DSC2f, DSC2f2, DSC2f3, DSConv, RFAConv
from aerodet.models.layers.dyhead_block import AlignedDyHeadBlock
from helpers import randomise_norms

CASES = {
    "rfa by tap": (lambda: RFAConv(6, 10), RFAConv.by_tap, plain.rfa_conv),
    "rfa at once": (lambda: RFAConv(6, 10), RFAConv.at_once, plain.rfa_conv),
    "rfa 5x5": (lambda: RFAConv(6, 4, 5), RFAConv.forward, plain.rfa_conv),
    "mfea": (lambda: MFEA(6, channel_reduction=2), MFEA.forward, plain.mfea),
    "gam": (lambda: GAM(6, rate=2), GAM.forward, plain.gam),
    "snake": (lambda: DSConv(6, 4), DSConv.forward, plain.ds_conv),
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
@torch.no_grad()
def test_a_layer_with_its_norms_folded_still_equals_the_formula(case):
    build, fast, formula = CASES[case]
    layer, x = randomise_norms(build()).eval(), torch.randn(2, 6, 5, 9)
    folded = fold_norms(copy.deepcopy(layer))
    assert_close(fast(folded, x), formula(layer, x), atol=1e-5, rtol=1e-4)
    before, after = (sum(isinstance(each, BATCH_NORMS) for each in one.modules()) for one in (layer, folded))
    assert after < before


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


@pytest.mark.parametrize(
    ("block", "layer", "slots"),
    [(WPFA, RFAConv, (0, 1)), (DSC2f, DSConv, (1, 0)), (DSC2f2, DSConv, (0, 1)), (DSC2f3, DSConv, (1, 1))],
)
def test_which_convolutions_each_block_replaces(block, layer, slots):
    blocks = block(8, 8, num_blocks=2).blocks
    assert [(isinstance(b.conv1, layer), isinstance(b.conv2, layer)) for b in blocks] == [slots] * 2


def test_a_snake_with_full_steps_reaches_four_pixels_across_at_its_last_tap():
    layer = DSConv(1, 1, act_cfg=dict(type="ReLU")).eval()
    layer.steps.conv.weight.data.zero_()
    layer.steps.bn.bias.data = torch.tensor([20.0] * 8 + [-20.0] * 8)  # tanh gives ±1
    layer.x_weight.data = torch.arange(1.0, 10).view(1, 1, 1, 9)
    layer.y_weight.data = 100 * layer.x_weight.data.mT
    x = torch.zeros(1, 1, 11, 13)
    x[0, 0, 5, 6] = 1
    expected = torch.zeros(11, 13)
    for c in range(-4, 5):  # the output that reads the lit pixel through tap c
        expected[5 - abs(c), 6 - c] += 5 + c
        expected[5 - c, 6 + abs(c)] += 100 * (5 + c)
    assert_close(layer(x)[0, 0], expected, atol=1e-3, rtol=1e-3)


def test_dyhead_equals_the_plain_formula():
    block = AlignedDyHeadBlock(32, 32).double()
    block.spatial_conv_offset.weight.data.normal_(0, 0.1)
    block.scale_attn_module[1].weight.data.normal_(0, 20)
    levels = [torch.randn(2, 32, 8 // s, 12 // s, dtype=torch.double, requires_grad=True) for s in (1, 2, 4)]
    got, expected = block(levels), plain.dyhead_block(block, levels)
    assert_close(got, expected)
    inputs, directions = [*levels, *block.parameters()], [torch.randn_like(level) for level in levels]
    assert_close(torch.autograd.grad(got, inputs, directions), torch.autograd.grad(expected, inputs, directions))
