import pytest
import torch
from torch import nn
from torch.testing import assert_close

from aerodet.engine import muon
from aerodet.engine.ema import FusedEMA
from aerodet.engine.jobs import train
from aerodet.engine.muon import MuonAdamW
from helpers import TINY


@pytest.mark.parametrize("shape", [(16, 40), (40, 16)])
def test_singular_vectors_stay_and_values_come_near_one(shape):
    matrices = torch.randn(3, *shape) * torch.tensor([1e-4, 1, 1e4])[:, None, None]
    u, _, vh = torch.linalg.svd(matrices, full_matrices=False)
    core = u.mT @ muon.orthogonalise(matrices) @ vh.mT
    values = core.diagonal(dim1=1, dim2=2)
    assert values.min() > 0.6 and values.max() < 1.25 and (core - values.diag_embed()).abs().max() < 0.1


@pytest.mark.parametrize("columns", [24, 144])
def test_float32_equals_five_plain_rounds(columns, monkeypatch):
    monkeypatch.setattr(muon, "has_fast_bfloat16", lambda device: False)
    matrices = torch.randn(2, 16, 16) * torch.logspace(0, -4, 16) @ torch.randn(2, 16, columns)
    x = matrices.double() / matrices.norm(dim=(1, 2), keepdim=True)
    for _ in range(5):
        gram = x @ x.mT
        x = 3.4445 * x - 4.7750 * gram @ x + 2.0315 * gram @ gram @ x
    assert_close(muon.orthogonalise(matrices), x.float(), atol=5e-3, rtol=0)


def test_steps_equal_the_formula_for_kernels_and_adamws_for_the_rest(monkeypatch):
    monkeypatch.setattr(muon, "has_fast_bfloat16", lambda device: False)
    kernels = [nn.Parameter(torch.randn(16, 4, 3, 3).to(memory_format=torch.channels_last)) for _ in range(2)]
    thin = nn.Parameter(torch.randn(10, 32))
    expected, twin = [kernel.detach().clone() for kernel in kernels], nn.Parameter(thin.detach().clone())
    ours, adamw = (
        MuonAdamW([*kernels, thin], lr=0.1, weight_decay=0.2),
        torch.optim.AdamW([twin], 0.1, weight_decay=0.2),
    )
    momenta = torch.zeros(2, 16, 4, 3, 3)
    for _ in range(3):
        for kernel, weight, momentum in zip(kernels, expected, momenta):
            kernel.grad = torch.randn_like(kernel)
            momentum.mul_(0.9).add_(kernel.grad)
            step = muon.orthogonalise((kernel.grad + 0.9 * momentum).reshape(1, 16, 36)).reshape(16, 4, 3, 3)
            weight.mul_(1 - 0.1 * 0.2).sub_(0.1 * 0.2 * 36**0.5 * step)
        thin.grad = twin.grad = torch.randn_like(thin)
        ours.step()
        adamw.step()
    assert_close([*kernels, thin], [*expected, twin], atol=1e-4, rtol=1e-4)


def test_the_average_lags_by_a_share_of_the_run():
    model = nn.Linear(1, 1)
    ema = FusedEMA(model, window=0.1)
    for step in range(1001):
        model.bias.data.fill_(step)
        ema.update_parameters(model)
    assert ema.module.bias.item() == pytest.approx(1000 / 1.1, rel=0.002)


def test_the_recipe_resumes_to_the_weights_of_an_unbroken_run(scenes, tmp_path):
    options = dict(
        TINY,
        data_root=scenes,
        epochs=2,
        **{"default_hooks.checkpoint.interval": 1, "train_dataloader.sampler.repeats": 2},
    )
    train("aerodet_n_visdrone", tmp_path / "whole", **options)
    runner = train("aerodet_n_visdrone", tmp_path / "resumed", resume=tmp_path / "whole/epoch_1.pth", **options)
    assert runner.iter == 16
    assert_close(
        *(torch.load(tmp_path / name / "last.pth")["state_dict"] for name in ("whole", "resumed")), atol=0, rtol=0
    )
