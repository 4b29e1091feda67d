"""Whatever a user overrides or hooks gives what it gives in MMYOLO's own head, or is refused by name."""

import copy

import numpy as np
import pytest
import torch
from mmcv.cnn import ConvModule
from mmengine.config import ConfigDict
from mmyolo.models import YOLOv8Head
from mmyolo.models.task_modules import BatchTaskAlignedAssigner
from torch import nn
from torch.testing import assert_close

from aerodet import AerodetError
from aerodet.accel import lean_conv
from aerodet.accel.compiling import compile_network
from aerodet.accel.folding import fold_norms
from aerodet.inference.torch_runtime import TorchRuntime, blank_samples, normalise, own_prediction
from aerodet.models import MFEA, RFAConv, SparseYOLOv8Head
from aerodet.models.heads.patches import branch_at
from aerodet.models.heads.points import all_points, can_call_branches
from aerodet.ops.nms import Selection
from aerodet.spec.model import ModelSpec
from helpers import model_of, randomise_norms, training_batch

LAYER = dict(norm_cfg=dict(type="BN"), act_cfg=dict(type="SiLU"))


def override(part, method, change):
    """Makes `part` of a subclass whose `method` passes its result through `change`."""
    inherited = getattr(type(part), method)
    methods = {method: lambda self, *args, **kwargs: change(inherited(self, *args, **kwargs))}
    part.__class__ = type("Mine", (type(part),), methods)


def shift_level(outputs):
    return (outputs[0] + 2, outputs[1] * 0.5, *outputs[2:])


def shift_levels(outputs):
    return tuple(map(list, zip(*map(shift_level, zip(*outputs)))))


def halve_scores(results):
    for result in results:
        result.scores = result.scores / 2
    return results


def double(module, inputs, output):
    return output * 2


CHANGES = {
    "module.forward": lambda head: override(head.head_module, "forward", shift_levels),
    "module.forward_single": lambda head: override(head.head_module, "forward_single", shift_level),
    "module hook": lambda head: head.head_module.register_forward_hook(lambda _, x, out: shift_levels(out)),
    "module pre-hook": lambda head: head.head_module.register_forward_pre_hook(
        lambda _, x: ([level * 2 for level in x[0]],)
    ),
    "head.forward": lambda head: override(head, "forward", shift_levels),
    "head hook": lambda head: head.register_forward_hook(lambda _, x, out: shift_levels(out)),
    "loss_by_feat": lambda head: override(head, "loss_by_feat", lambda out: {**out, "loss_cls": out["loss_dfl"]}),
    "predict_by_feat": lambda head: override(head, "predict_by_feat", halve_scores),
    "coder": lambda head: override(head.bbox_coder, "decode", lambda boxes: boxes + 1),
    "offset": lambda head: setattr(head.prior_generator, "offset", 0.25),
    "stock assigner": lambda head: setattr(head, "assigner", BatchTaskAlignedAssigner(10, topk=3)),
    "assigner.forward": lambda head: override(
        head.assigner, "forward", lambda out: {**out, "assigned_scores": out["assigned_scores"] / 2}
    ),
    "agnostic NMS": lambda head: head.test_cfg.nms.update(class_agnostic=True),
}


@pytest.fixture(scope="module", params=["yolov8_n_visdrone", "aerodet_n_visdrone", "cpdd_n_visdrone"])
def built(request):
    torch.manual_seed(0)
    model = randomise_norms(model_of(request.param))
    model.bbox_head.test_cfg = ConfigDict({**model.test_cfg, "max_per_img": 20, "nms_pre": 200})
    for branch in model.bbox_head.head_module.cls_preds:
        branch[-1].bias.data.fill_(-3)
    images, samples = training_batch(width=64, height=32)
    with torch.no_grad():
        return model, model.extract_feat(images), samples


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_head_trains_and_predicts_as_mmyolos_does(built, change):
    model, feats, samples = built
    results = []
    for kind in (SparseYOLOv8Head, YOLOv8Head):
        head = copy.deepcopy(model.bbox_head)
        head.__class__ = kind
        CHANGES[change](head)
        losses = head.train().loss(feats, samples)
        grads = torch.autograd.grad(sum(losses.values()), head.head_module.reg_preds[0][-1].weight)
        with torch.no_grad():
            found = head.eval().predict(feats, blank_samples(2, (32, 64)))[1]
        assert len(found) >= 3
        results.append([losses, grads, found.scores[:10], found.bboxes[:10]])
    assert_close(*results, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("change", ["module.forward_single", "predict_by_feat"])
@torch.no_grad()
def test_a_runtime_detects_through_an_override(change):
    model = randomise_norms(model_of("yolov8_n_visdrone")).eval()
    for branch in model.bbox_head.head_module.cls_preds:
        branch[-1].bias.data.fill_(-3)
    CHANGES[change](model.bbox_head)
    images = np.random.default_rng(0).integers(0, 255, (2, 64, 96, 3), np.uint8)
    feats = model.extract_feat(normalise(model, torch.from_numpy(images)))
    expected = YOLOv8Head.predict(model.bbox_head, feats, blank_samples(2, (64, 96)))[1]
    found = TorchRuntime(model, ModelSpec(list("abcdefghij"))).select(images, Selection(0.001, 0.7, True, 20))[1]
    assert_close(torch.from_numpy(found.scores), expected.scores[:20])
    assert own_prediction(model) == {"predict_by_feat": "Mine.predict_by_feat"}.get(change)


def test_a_data_preprocessors_own_forward_prepares_the_images():
    model, images = model_of("yolov8_n_visdrone"), torch.randint(255, (2, 32, 64, 3), dtype=torch.uint8)
    usual = normalise(model, images)
    override(model.data_preprocessor, "forward", lambda batch: {**batch, "inputs": batch["inputs"].sqrt()})
    assert_close(normalise(model, images), usual.sqrt())


@torch.no_grad()
def test_the_points_are_the_same_through_forward_and_shipped_heads_skip_it(built):
    head, feats = copy.deepcopy(built[0].bbox_head).eval(), built[1]
    assert can_call_branches(head) and head.training_layers() == "logits"
    direct = all_points(head, feats)
    override(head.head_module, "forward", lambda outputs: outputs)
    assert not can_call_branches(head) and head.training_layers() == "forward"
    assert_close(all_points(head, feats), direct, atol=1e-3, rtol=1e-4)


def test_what_cannot_take_effect_is_refused_by_name():
    with pytest.raises(AerodetError, match=r"prior_generator\.strides"):
        model_of("yolov8_n_visdrone", **{"model.bbox_head.prior_generator.strides": [4, 8, 16]})
    model = model_of("yolov8_n_visdrone", **{"model.bbox_head.ignore_regions": True})
    CHANGES["stock assigner"](model.bbox_head)
    with pytest.raises(AerodetError, match=r"ignore_regions.*BatchTaskAlignedAssigner"):
        model.loss(*training_batch())
    assert not compile_network(nn.Conv2d(1, 1, 1), {})


BRANCH_CHANGES = {
    "none": lambda branch, k: None,
    "group norm": lambda branch, k: branch.__setitem__(
        0, ConvModule(8, 8, k, 1, k // 2, norm_cfg=dict(type="GN", num_groups=2))
    ),
    "dilation": lambda branch, k: branch.__setitem__(0, ConvModule(8, 8, 3, 1, 2, 2, **LAYER)),
    "groups": lambda branch, k: branch.__setitem__(0, ConvModule(8, 8, k, 1, k // 2, groups=8, **LAYER)),
    "reflection": lambda branch, k: branch.__setitem__(0, ConvModule(8, 8, 3, 1, 1, padding_mode="reflect")),
    "no norm": lambda branch, k: branch.__setitem__(0, ConvModule(8, 8, k, 1, k // 2, act_cfg=None)),
    "wide output": lambda branch, k: branch.__setitem__(2, nn.Conv2d(8, 4, 3, padding=1)),
    "layer.forward": lambda branch, k: override(branch[1], "forward", lambda y: y - y.mean((2, 3), keepdim=True)),
    "branch.forward": lambda branch, k: override(branch, "forward", lambda y: y.flip(3)),
    "hook": lambda branch, k: branch[0].conv.register_forward_hook(lambda _, x, y: y.flip(3)),
}


@pytest.mark.parametrize("kernel", [1, 3])
@pytest.mark.parametrize("change", BRANCH_CHANGES)
@torch.no_grad()
def test_a_branch_at_points_equals_the_whole_map(change, kernel):
    layers = [ConvModule(8, 8, kernel, padding=kernel // 2, **LAYER) for _ in range(2)]
    branch = nn.Sequential(*layers, nn.Conv2d(8, 4, 1))
    BRANCH_CHANGES[change](branch, kernel)
    feat = torch.randn(2, 8, 9, 12)
    image, y, x = torch.tensor([[0, 1, 1], [0, 4, 8], [11, 5, 0]])
    expected = randomise_norms(branch).eval()(feat)[image, :, y, x]
    assert_close(branch_at(branch, feat, image, y, x), expected, atol=1e-5, rtol=1e-4)


class Residual(ConvModule):
    def forward(self, x):
        return self.activate(self.norm(self.conv(x) + x))


@torch.no_grad()
def test_folding_keeps_overrides_hooks_and_shared_convolutions():
    layers = [Residual(4, 4, 1, **LAYER), *(ConvModule(4, 4, 1, **LAYER) for _ in range(6))]
    layers[1].conv.register_forward_hook(double)
    layers[2].norm.register_forward_hook(double)
    layers[3].activate.register_forward_hook(double)
    override(layers[4].norm, "forward", torch.abs)
    layers[6].conv = layers[5].conv
    randomise_norms(nn.ModuleList(layers)).eval()
    x = torch.randn(2, 4, 5, 7)
    expected = [layer(x) for layer in layers]
    assert_close([layer(x) for layer in fold_norms(nn.ModuleList(layers))], expected, atol=1e-5, rtol=1e-4)
    assert isinstance(layers[6].norm, nn.Identity)


@pytest.mark.parametrize("training", [False, True])
def test_every_layer_inside_a_block_runs_its_hook(training, monkeypatch):
    monkeypatch.setattr(lean_conv, "RECOMPUTE_FROM", 0)
    for block in (RFAConv(8, 8), MFEA(8), ConvModule(8, 8, 1, **LAYER)):
        lean_conv.make_lean(block)
        if not training:
            fold_norms(block.eval())
        for name, layer in block.named_modules():
            calls = []
            with layer.register_forward_hook(lambda *args, calls=calls: calls.append(1)):
                torch.set_grad_enabled(training)(block.__call__)(torch.randn(2, 8, 5, 7))
            assert calls, name
