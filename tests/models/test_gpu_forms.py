"""The code that a GPU runs, without one: on a CPU that is told to make a GPU's choices, and on fake tensors."""

import copy
from collections import Counter
from itertools import compress

import pytest
import torch
from mmengine.model import revert_sync_batchnorm
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from aerodet import AerodetError
from aerodet.accel.devices import pick_device
from aerodet.accel.folding import fold_norms
from aerodet.accel.pooling import guard_padded_pooling
from aerodet.accel.sync_norms import synchronise_norms
from aerodet.engine.muon import MuonAdamW
from aerodet.inference.torch_runtime import blank_samples
from aerodet.models import RFAConv, TimmBackbone
from aerodet.models.heads.points import points_above
from aerodet.ops.deform_conv import deform_conv2d, use_backend
from aerodet.ops.device_forms import forms_of
from aerodet.ops.grid import grid_of
from helpers import model_of, python, randomise_norms, training_batch

NANOS = ["ptcdet_n_visdrone", "cpdd_n_visdrone", "aerodet_n_visdrone"]


class Calls(TorchDispatchMode):
    """Records each operator's name with its arguments."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.calls.append((func.overloadpacket.__name__, args))
        return func(*args, **(kwargs or {}))

    def of(self, *names):
        return [args for name, args in self.calls if name in names]


@pytest.fixture(autouse=True)
def _default_backend():
    yield
    use_backend(None)


def step_and_detect(model, images, samples):
    losses = model.train().loss(images, samples)
    grads = torch.autograd.grad(sum(losses.values()), list(model.parameters()))
    with torch.no_grad():
        found = fold_norms(model.eval()).predict(images, blank_samples(2, images.shape[2:]))[1].pred_instances
    return losses, torch.cat([grad.flatten() for grad in grads]), found


@pytest.mark.parametrize("config", NANOS)
def test_a_gpus_choices_give_the_cpus_results_and_leave_nothing_on_the_default_device(config):
    model, batch = randomise_norms(model_of(config, **{"model.test_cfg.score_thr": 1e-6})), training_batch()
    expected = step_and_detect(copy.deepcopy(model), *batch)
    grid_of.cache_clear()
    # A tensor that is made without the device of its inputs lands on "meta", and fails where it is used.
    with forms_of("cuda"), torch.device("meta"), Calls() as seen:
        losses, grads, found = step_and_detect(model, *batch)
    assert_close(losses, expected[0], rtol=1e-3, atol=1e-4)
    assert (grads - expected[1]).norm() < 0.02 * grads.norm()
    assert len(found) > 20
    assert_close(found.scores[:20], expected[2].scores[:20], rtol=1e-2, atol=1e-5)
    assert_close(found.bboxes[0], expected[2].bboxes[0], rtol=0, atol=0.1)

    assert seen.of("nms") and not seen.of("_convolution_pointwise")
    assert bool(seen.of("deform_conv2d")) == config.startswith("cpdd")
    assert not any(any(args[4]) for args in seen.of("avg_pool2d_backward")), "wrong gradients on CUDA"
    reductions = seen.of("scatter_reduce_", "scatter_reduce", "index_add_", "scatter_add_", "prod")
    assert reductions and all(args[0].is_floating_point() for args in reductions), "MPS has none for int64"


@torch.no_grad()
def backward_by_hand(loss):
    """The gradients of all leaves. Autograd's own engine wants a real device's stream, even for fake tensors."""
    waiting, queue = Counter(), [loss.grad_fn]
    for node in queue:
        for child, _ in node.next_functions:
            waiting[child] += 1
            if child is not None and waiting[child] == 1:
                queue.append(child)
    sums, ready, leaves = {(loss.grad_fn, 0): torch.ones_like(loss)}, [loss.grad_fn], []
    for node in ready:
        given = [sums.get((node, index)) for index in range(len(node._input_metadata))]
        if not node.next_functions:
            leaves += given
            continue
        if isinstance(node, torch.autograd.function.BackwardCFunction):
            grads = list(compress(node.apply(*given), node.needs_input_grad))
        else:
            grads = node(*given)
            grads = compress(grads if isinstance(grads, tuple) else [grads], (to for to, _ in node.next_functions))
        edges = [(child, index) for child, index in node.next_functions if child is not None]
        for (child, index), grad in zip(edges, grads, strict=True):
            if grad is not None:
                grad = grad.sum_to_size(child._input_metadata[index].shape)
                sums[child, index] = sums.get((child, index), 0) + grad
            waiting[child] -= 1
            if not waiting[child]:
                ready.append(child)
    return leaves


@pytest.mark.parametrize(("config", "backend"), [*((name, "auto") for name in NANOS), (NANOS[1], "portable")])
def test_the_network_runs_both_ways_on_fake_cuda_tensors(config, backend):
    use_backend(backend)
    model = model_of(config)
    with FakeTensorMode(allow_non_fake_inputs=False):
        tensors = {
            name: torch.empty_strided(each.shape, each.stride(), dtype=each.dtype, device="cuda").requires_grad_(
                each.requires_grad
            )
            for name, each in (*model.named_parameters(), *model.named_buffers())
        }
        outputs = torch.func.functional_call(model, tensors, torch.empty(2, 3, 64, 96, device="cuda"))
        grads = backward_by_hand(sum(each.sum() for each in tree_leaves(outputs)))
    assert {each.device.type for each in tree_leaves([outputs, grads])} == {"cuda"}
    assert sorted(grad.shape for grad in grads) == sorted(weight.shape for weight in model.parameters())


def test_muon_leaves_nothing_on_the_default_device():
    weights = [nn.Parameter(torch.randn(shape)) for shape in ((16, 16, 3, 3), (16,), ())]
    before = copy.deepcopy(weights)
    sum(weight.sum() for weight in weights).backward()
    with torch.device("meta"):
        MuonAdamW(weights, fused=True).step()
    assert all((after < start).all() for after, start in zip(weights, before))


@torch.no_grad()
def test_a_gpus_convolutions_keep_their_shapes_whatever_the_number_of_candidates():
    model = randomise_norms(model_of("yolov8_n_visdrone")).eval()
    feats = model.extract_feat(torch.randn(2, 3, 64, 96))
    best, shapes = model.bbox_head.dense(feats)[1].amax(-1).flatten().sort(descending=True).values, []
    for count in (2, 5):
        with forms_of("cuda"), Calls() as seen:
            assert len(points_above(model.bbox_head, feats, best[count - 1 : count + 1].mean()).images) == count
        shapes.append([args[0].shape for args in seen.of("convolution")])
    assert shapes[0] and shapes[0] == shapes[1]


def test_the_portable_convolution_never_waits_for_a_gpu_and_multiplies_in_16_bits():
    tensors = [torch.randn(shape, requires_grad=True) for shape in ((2, 4, 5, 7), (2, 18, 5, 7), (6, 4, 3, 3))]
    use_backend("portable")
    with forms_of("cuda"), Calls() as seen:
        with torch.autocast("cpu", torch.float16):
            out = deform_conv2d(*tensors)
        out.sum().backward()
    assert not seen.of("_local_scalar_dense", "nonzero")
    assert [args[0].dtype for args in seen.of("mm")] == [torch.float16] * 3


def test_the_wide_rfa_conv_keeps_no_softmax_for_the_backward_pass():
    layer, x, wide = RFAConv(4, 4), torch.randn(2, 4, 20, 30, requires_grad=True), {}

    def keep(tensor):
        if tensor.numel() >= 9 * x.numel():
            wide[tensor.data_ptr()] = tensor
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor), torch.autocast("cpu"):
        layer.at_once(x)
    # The inputs of the depthwise convolution, the norm and the projection, and the output of the ReLU.
    assert [tensor.dtype for tensor in wide.values()] == [torch.bfloat16] * 4


def test_anyones_padded_pooling_reads_channels_first_on_a_gpu():
    pool, x = nn.AvgPool2d(3, 1, 1, count_include_pad=False), torch.randn(2, 4, 5, 7)
    expected = pool(x)
    guard_padded_pooling(pool)
    with forms_of("cuda"), Calls() as seen:
        assert_close(pool(x.contiguous(memory_format=torch.channels_last)), expected)
    assert seen.of("avg_pool2d")[0][0].is_contiguous()


@torch.no_grad()
def test_synchronised_norms_keep_timms_activations(monkeypatch):
    pytest.importorskip("timm")
    options = {"model.backbone.name": "test_efficientnet", "model.backbone.pretrained": False}
    alone = randomise_norms(model_of("aerodet_r18_visdrone", **options)).eval()
    monkeypatch.setattr("aerodet.models.detector.get_world_size", lambda: 2)
    shared, x = model_of("aerodet_r18_visdrone", **options).eval(), torch.randn(2, 3, 32, 64)
    assert not any(isinstance(layer, nn.SyncBatchNorm) for layer in shared.modules()), "a CPU has no SyncBN"
    with forms_of("cuda"):
        shared.to("cpu")
    shared.load_state_dict(alone.state_dict())
    assert not any(isinstance(layer, nn.BatchNorm2d) for layer in shared.modules())
    assert_close(shared.backbone(x), alone.backbone(x))


@pytest.mark.parametrize("convert", [nn.SyncBatchNorm.convert_sync_batchnorm, revert_sync_batchnorm])
def test_a_converter_that_drops_timms_activations_is_refused(convert):
    pytest.importorskip("timm")
    backbone = TimmBackbone("test_efficientnet")
    synchronise_norms(backbone)
    with pytest.raises(AerodetError, match="dropped the activations"):
        convert(backbone).train()


def test_a_norm_with_its_own_forward_is_not_synchronised_in_silence():
    class Clipped(nn.BatchNorm2d):
        def forward(self, x):
            return super().forward(x).clamp(-1, 1)

    with pytest.raises(AerodetError, match=r"1 is a Clipped .* model\.use_syncbn=False"):
        synchronise_norms(nn.Sequential(nn.BatchNorm2d(2), Clipped(2)))


def test_the_default_device(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert pick_device().type == "cpu", "the suite pins it"
    assert python("import os; print(os.environ['AERODET_DEVICE'])").strip() == "cpu"
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.delenv("AERODET_DEVICE")
    assert pick_device().type == "cpu", "MPS is used only when it is named"
    for name in ("cuda:99", "meta", "gpu"):
        with pytest.raises(AerodetError, match=f"cannot use the device '{name}'"):
            pick_device(name)
