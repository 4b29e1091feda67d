import copy

import pytest
import torch
from mmcv.ops import DeformConv2d

from aerodet.compat.mmcv_ext import has_compiled_mmcv
from aerodet.engine.jobs import train
from aerodet.ops.deform_conv import deform_conv2d, use_backend
from helpers import TINY, model_of, randomise_norms, training_batch

pytestmark = pytest.mark.skipif(not has_compiled_mmcv(), reason="needs compiled MMCV")


def test_the_portable_path_equals_mmcvs_op_without_a_mask():
    use_backend("portable")
    layer, x, offset = (
        DeformConv2d(4, 6, (1, 9), padding=(0, 4)),
        torch.randn(2, 4, 7, 10),
        torch.randn(2, 18, 7, 10),
    )
    torch.testing.assert_close(deform_conv2d(x, offset, layer.weight), layer(x, offset))


def test_cpdd_gets_the_same_gradients_from_both_back_ends():
    start, (images, samples), gradients = randomise_norms(model_of("cpdd_n_visdrone")), training_batch(), []
    for backend in ("portable", "mmcv"):
        use_backend(backend)
        model = copy.deepcopy(start)
        sum(model.loss(images, samples).values()).backward()
        gradients.append(torch.cat([parameter.grad.flatten() for parameter in model.parameters()]))
    assert 0 < (gradients[0] - gradients[1]).norm() < 0.01 * gradients[0].norm()


@pytest.mark.parametrize("config", ["ptcdet_n_demo", "cpdd_n_demo"])
def test_training_and_resuming_through_mmcvs_ops(config, scenes, tmp_path):
    options = dict(TINY, data_root=scenes, deform_backend="mmcv")
    train(config, tmp_path, epochs=1, **options)
    runner = train(config, tmp_path, epochs=2, resume=True, **options)
    use_backend(None)
    assert runner.iter == 8 and 0 <= runner.message_hub.get_scalar("val/visdrone/AP50").current() <= 1
    logs = "".join(log.read_text() for log in tmp_path.glob("*/*.log"))
    assert ("on cpu: mmcv back end" in logs) == config.startswith("cpdd")
