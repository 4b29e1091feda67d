import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from aerodet.errors import AerodetError
from aerodet.models import ModularCSPDarknet, ResidualBlocks, TopDownFPN
from helpers import randomise_norms


def plain_layer(layer, x, **geometry):
    norm = layer.bn
    x = F.conv2d(x, layer.conv.weight, **geometry)
    return F.silu(F.batch_norm(x, norm.running_mean, norm.running_var, norm.weight, norm.bias, eps=norm.eps))


def test_residual_blocks_add_two_full_width_layers_to_their_input():
    blocks, x = randomise_norms(ResidualBlocks(6, 6, num_blocks=2)).eval(), torch.randn(2, 6, 5, 9)
    expected = x
    for block in blocks:
        assert block.conv1.conv.weight.shape == block.conv2.conv.weight.shape == (6, 6, 3, 3)
        expected = expected + plain_layer(block.conv2, plain_layer(block.conv1, expected, padding=1), padding=1)
    assert len(blocks) == 2
    assert_close(blocks(x), expected)


def test_the_pyramid_adds_each_level_to_the_next_finer_one():
    neck = randomise_norms(TopDownFPN([16, 32, 48], widen_factor=0.5)).eval()
    fine, middle, coarse = torch.randn(2, 8, 8, 12), torch.randn(2, 16, 4, 6), torch.randn(2, 24, 2, 3)

    def joined(place, level, above):
        enlarged = plain_layer(neck.narrow[place], above).repeat_interleave(2, 2).repeat_interleave(2, 3)
        return plain_layer(neck.mix[place], level + enlarged, padding=1)

    second = joined(1, middle, coarse)
    assert_close(neck([fine, middle, coarse]), (joined(0, fine, second), second, coarse))


def test_the_wide_stem_reads_the_pixels_around_each_cell_evenly():
    stem = ModularCSPDarknet(widths=[8, 8], depths=[1], out_indices=(1,), stem_stride=4).stem.eval()
    x = torch.randn(2, 3, 16, 24, requires_grad=True)
    cells = stem(x)
    (grad,) = torch.autograd.grad(cells[1, :, 2, 3].sum(), x)
    read = torch.zeros(16, 24, dtype=torch.bool)
    read[7:13, 11:17] = True  # the cell is rows 8 to 11 and columns 12 to 15
    assert cells.shape[2:] == (4, 6) and torch.equal(grad[1].any(0), read)
    with pytest.raises(AerodetError, match="stem_stride must be 2 or 4, not 3"):
        ModularCSPDarknet(stem_stride=3)
