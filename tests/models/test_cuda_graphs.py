import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from aerodet.accel.compiling import graph_network
from aerodet.accel.cuda_graphs import MAX_GRAPHS, Graphed
from aerodet.accel.folding import fold_norms
from aerodet.engine.muon import MuonAdamW
from aerodet.errors import AerodetError
from aerodet.inference.torch_runtime import TorchRuntime
from aerodet.spec.model import ModelSpec
from helpers import model_of, randomise_norms, training_batch

NETWORKS = ["aerodet_n_visdrone", "ptcdet_n_visdrone", "cpdd_n_visdrone"]


@pytest.fixture
def replays(monkeypatch):
    """Gains an entry whenever a graph is launched."""
    seen, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: (seen.append(graph), replay(graph)))
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield seen


def layers():
    return nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.SiLU(), nn.Conv2d(8, 4, 1)).cuda()


def graphed(network):
    return Graphed(lambda x: [network(x)], [network])


def flat_gradient(model):
    return torch.cat([each.grad.flatten() for each in model.parameters() if each.grad is not None])


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("config", NETWORKS)
def test_a_detector_accumulates_the_same_gradients_and_statistics(config, device, replays):
    plain = model_of(config).to(device)
    model = copy.deepcopy(plain)
    graph_network(model)
    for width in (96, 64) * 5 if device == "cuda" else (96,):
        images, samples = training_batch(width=width, height=64)
        images = torch.rand_like(images).to(device)
        samples["bboxes_labels"] = samples["bboxes_labels"].to(device)
        losses = [sum(each.loss(images, samples).values()) for each in (model, plain)]
        torch.autograd.backward(losses)
        assert_close(*losses, rtol=1e-3, atol=0)
    assert (flat_gradient(model) - flat_gradient(plain)).norm() < 1e-2 * flat_gradient(plain).norm()
    assert_close(model.state_dict(), plain.state_dict(), rtol=1e-3, atol=1e-4)
    assert len(replays) == (6 * 4 if device == "cuda" else 0)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", [None, torch.bfloat16])
def test_training_follows_the_weights_and_each_change_of_mode(precision, replays):
    plain = layers()
    network = copy.deepcopy(plain)
    call = graphed(network)
    changes = {6: lambda each: each[1].eval(), 12: lambda each: each[0].requires_grad_(False)}
    for step in range(18):
        x = torch.randn(3, 3, 9, 14, device="cuda")
        for each, run in ((network, call), (plain, lambda x: [plain(x)])):
            changes.get(step, lambda _: None)(each)
            with torch.autocast("cuda", precision, enabled=precision is not None):
                loss = run(x)[0].float().square().mean()
            loss.backward()
            torch.optim.SGD(each.parameters(), lr=0.1).step()
            each.zero_grad()
    assert_close(network.state_dict(), plain.state_dict(), rtol=1e-2, atol=1e-3)
    assert len(replays) == 3 * 4 * 2


@pytest.mark.gpu
@torch.no_grad()
def test_a_hook_a_users_layer_and_a_wait_for_the_device_run_plainly(replays):
    class Counting(nn.Module):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return x * self.calls

    x, network, seen = torch.randn(2, 3, 9, 14, device="cuda"), layers().eval(), []
    call = graphed(network)
    expected = [call(x)[0] for _ in range(3)][-1]
    replays.clear()
    network[0].register_forward_hook(lambda *_: seen.append(1))
    counting, waiting = graphed(nn.Sequential(Counting())), Graphed(lambda x: [x * float(x.max())])
    for step in range(1, 6):
        assert_close(call(x)[0], expected)
        assert_close(counting(x)[0], x * step)
        assert_close(waiting(x * step)[0], x * x.max() * step**2)
    assert len(seen) == 5
    assert not replays


@pytest.mark.gpu
@torch.no_grad()
def test_results_outlive_later_calls_and_the_graphs_are_bounded(replays):
    network = layers().eval()
    call = graphed(network)
    inputs = [torch.randn(2, 3, 9, 10 + step % (MAX_GRAPHS + 2), device="cuda") for step in range(50)]
    results = [call(x)[0] for x in inputs]
    assert_close(results, [network(x) for x in inputs])
    assert len(call.recordings) == MAX_GRAPHS


@pytest.mark.gpu
@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize("config", NETWORKS)
def test_detection_gives_the_points_of_the_cpu(config, half, replays):
    model = fold_norms(randomise_norms(model_of(config)).eval())
    on_cpu = TorchRuntime(model, ModelSpec(classes=[]))
    twin = fold_norms(model_of(config).eval())
    twin.load_state_dict(model.state_dict())
    on_gpu = TorchRuntime(twin.cuda(), ModelSpec(classes=[]), half)
    for images in np.random.default_rng(0).integers(256, size=(5, 2, 64, 96, 3), dtype=np.uint8):
        assert_close(
            on_gpu(images, -1), on_cpu(images, -1), rtol=0.05 if half else 1e-3, atol=0.5 if half else 1e-3
        )
    assert len(replays) == 3


@pytest.mark.gpu
def test_muon_takes_the_same_steps_with_graphs_and_without(replays, monkeypatch):
    results = []
    for setting in ("1", "0"):
        monkeypatch.setenv("AERODET_CUDA_GRAPHS", setting)
        torch.manual_seed(0)
        weights = [torch.randn(shape, device="cuda") for shape in [(32, 16, 3, 3), (48, 20), (48, 20)]]
        optimizer = MuonAdamW(weights, lr=0.1)
        for _ in range(5):
            for weight in weights:
                weight.grad = torch.randn_like(weight)
            optimizer.step()
        results.append(weights)
    assert_close(*results, rtol=0, atol=1e-3)
    assert len(replays) == 3


def test_an_unknown_setting_is_refused(monkeypatch):
    monkeypatch.setenv("AERODET_CUDA_GRAPHS", "off")
    with pytest.raises(AerodetError, match="AERODET_CUDA_GRAPHS must be 0 or 1, not 'off'"):
        Graphed(lambda x: [x])
