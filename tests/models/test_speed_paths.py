import copy

import pytest
import torch
from mmcv.cnn import ConvModule
from mmyolo.models.data_preprocessors import YOLOv5DetDataPreprocessor
from torch.testing import assert_close

import plain
from aerodet.accel import lean_conv
from aerodet.accel.folding import fold_norms
from aerodet.accel.normalising import QuickPreprocessor, looked_up
from aerodet.engine.jobs import train
from aerodet.models import MFEA, RFAConv
from aerodet.models.heads.points import points_above
from helpers import TINY, model_of, randomise_norms

NANOS = ["ptcdet_n_visdrone", "cpdd_n_visdrone", "aerodet_n_visdrone"]


@pytest.mark.parametrize("recompute_from", [0, 10**9])
@pytest.mark.parametrize("autocast", [False, True])
def test_a_lean_layer_equals_mmcvs(recompute_from, autocast, monkeypatch):
    monkeypatch.setattr(lean_conv, "RECOMPUTE_FROM", recompute_from)
    stock = randomise_norms(ConvModule(4, 6, 3, norm_cfg=dict(type="BN", eps=0.01), act_cfg=dict(type="SiLU")))
    lean, x, results = copy.deepcopy(stock), torch.randn(3, 4, 7, 10).to(memory_format=torch.channels_last), []
    lean_conv.make_lean(lean)
    weights = torch.randn(3, 6, 5, 8)
    for layer, half in ((copy.deepcopy(stock), False), (lean, autocast), (stock, autocast)):
        with torch.autocast("cpu", enabled=half):
            y = layer(x.requires_grad_())
        results.append([y, *torch.autograd.grad((y * weights).sum(), [x, *layer.parameters()])])
    assert type(lean) is not ConvModule
    assert_close(lean.state_dict(), stock.state_dict())
    if not autocast:
        assert_close(results[1], results[2], atol=1e-5, rtol=1e-4)
    for exact, ours, theirs in zip(*results) if autocast else ():  # each rounds in its own way
        assert (ours - exact).norm() < 2 * (theirs - exact).norm()


@pytest.mark.parametrize("bgr_to_rgb", [False, True])
@pytest.mark.parametrize("mean, std", [([123.7, 116.3, 103.5], [58.4, 57.1, 57.4]), ([100.0], [50.0])])
def test_looking_pixels_up_gives_mmyolos_values_exactly(mean, std, bgr_to_rgb):
    options = dict(mean=mean, std=std, bgr_to_rgb=bgr_to_rgb)
    images = torch.randint(256, (2, 3, 32, 64), dtype=torch.uint8)
    batch = dict(inputs=images, data_samples=dict(bboxes_labels=torch.rand(5, 6)))
    expected, quick = YOLOv5DetDataPreprocessor(**options)(batch, True), QuickPreprocessor(**options)
    found = quick(batch, True)
    assert_close(found, expected, rtol=0, atol=0)
    assert found["inputs"].is_contiguous(memory_format=torch.channels_last)
    strided = list(images.permute(0, 2, 3, 1).numpy())
    assert_close(looked_up(quick, strided), expected["inputs"], rtol=0, atol=0)


@torch.no_grad()
def test_packed_layers_equal_the_papers_formulas():
    x = torch.randn(2, 16, 7, 10)
    for layer, formula in ((RFAConv(16, 24), plain.rfa_conv), (MFEA(16), plain.mfea)):
        expected = formula(randomise_norms(layer).eval(), x)
        assert_close(fold_norms(layer)(x), expected, atol=1e-5, rtol=1e-4)
        assert layer.packed


@pytest.mark.parametrize("config", NANOS)
@torch.no_grad()
def test_folding_and_the_sparse_branch_change_no_output(config):
    model, images = randomise_norms(model_of(config)).eval(), torch.randn(2, 3, 64, 96)
    boxes, scores = model.bbox_head.dense(model.extract_feat(images))
    conf = scores.amax(-1).flatten().topk(21).values[-2:].mean().item()
    fold_norms(model)
    for image, found in enumerate(points_above(model.bbox_head, model.extract_feat(images), conf).by_image(2)):
        keep = scores[image].amax(-1) > conf
        assert_close(
            list(map(torch.from_numpy, found)), [boxes[image, keep], scores[image, keep]], atol=1e-3, rtol=1e-3
        )


@pytest.mark.parametrize("config", NANOS)
def test_torch_compile_takes_the_network_as_one_graph(config):
    torch.compiler.reset()
    model, images = randomise_norms(model_of(config)), torch.randn(2, 3, 64, 96)

    def network(x):
        return model.bbox_head.logits(model.extract_feat(x))

    results = []
    for version in (torch.compile(network, fullgraph=True, backend="eager"), network):
        outputs = version(images)
        (grad,) = torch.autograd.grad(
            sum(each.square().mean() for each in outputs), model.backbone.stem.conv.weight
        )
        results.append([*outputs, grad / grad.norm()])
    assert_close(*results, atol=5e-3, rtol=1e-2)


def test_the_compile_option_trains_and_keeps_the_names(scenes, tmp_path):
    torch.compiler.reset()
    eager, compiled = (
        train(
            "yolov8_n_visdrone", tmp_path / str(bool(option)), data_root=scenes, epochs=1, compile=option, **TINY
        )
        for option in (None, dict(backend="eager", fullgraph=True))
    )
    assert hasattr(compiled.model.extract_feat, "_torchdynamo_orig_callable")
    assert_close(eager.model.state_dict(), compiled.model.state_dict(), atol=1e-4, rtol=1e-3)
