import pytest
import torch
from torch.testing import assert_close

from aerodet.spec.config import shipped_configs
from helpers import model_of, randomise_norms, training_batch

NETWORKS = [name for name in shipped_configs() if name.endswith("_visdrone") and "_r18_" not in name]
NANOS = [name for name in NETWORKS if "_n_" in name and not name.startswith("yolov8")]


def millions(config):
    return sum(parameter.numel() for parameter in model_of(config).parameters()) / 1e6


def test_parameter_counts():
    assert millions("yolov8_s_visdrone") == pytest.approx(11.14, abs=0.005)
    assert millions("yolov8_s_p2_visdrone") == pytest.approx(10.64, abs=0.005)
    assert millions("ptcdet_s_visdrone") == pytest.approx(12.12, rel=0.03)


@pytest.mark.parametrize("config", NETWORKS)
def test_every_parameter_gets_a_gradient(config):
    model = model_of(config)
    images, samples = training_batch(width=256, height=192, boxes=6)
    # One box for each level to take.
    sides = torch.tensor([24.0, 60, 120, 190])[:, None]
    nested = torch.cat([torch.zeros(4, 2), sides * torch.tensor([0, 0, 1.3, 1])], 1)
    samples["bboxes_labels"] = torch.cat([samples["bboxes_labels"], nested])
    for branch in model.bbox_head.head_module.reg_preds:
        branch[-1].bias.data = -torch.arange(16.0).repeat(4) / 3
    sum(model.loss(images, samples).values()).backward()
    idle = [name for name, p in model.named_parameters() if p.grad is None or not p.grad.isfinite().all()]
    # A ReLU of a few units may be off for a whole batch.
    idle += [name for name, p in model.named_parameters() if not p.grad.any() and ".mlp." not in name]
    assert not idle


@pytest.mark.parametrize("config", NANOS)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_tiny_boxes_under_autocast(config, device):
    model = model_of(config).to(device)
    images, samples = training_batch()
    tiny = torch.tensor([[0, 1, 9.5, 9.5, 10.5, 10.5], [1, 0, 21.9, 5, 22.1, 30]])
    samples["bboxes_labels"] = torch.cat([samples["bboxes_labels"], tiny]).to(device)
    exact = sum(model.loss(images.to(device), samples).values())
    with torch.autocast(device):
        loss = sum(model.loss(images.to(device), samples).values())
    loss.backward()
    assert loss.item() == pytest.approx(exact.item(), rel=0.1)
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize("config", NANOS)
@torch.no_grad()
def test_an_image_gives_the_same_alone_and_in_a_batch(config):
    model, images = randomise_norms(model_of(config)).eval(), torch.randn(3, 3, 64, 96) * 3
    together = [level for outputs in model(images) for level in outputs]
    assert not torch.allclose(together[0][0], together[0][2], atol=1e-3)
    for index in range(3):
        alone = [level for outputs in model(images[index : index + 1]) for level in outputs]
        assert_close(alone, [level[index : index + 1] for level in together], atol=1e-4, rtol=1e-3)
