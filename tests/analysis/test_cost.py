import json

import pytest
import torch

from aerodet import load_config
from aerodet.analysis.cost import count
from aerodet.models.layers import ds_conv, dyhead_block
from helpers import cli


def test_yolov8s_and_its_parts(capsys):
    assert cli("profile", "yolov8_s_visdrone", "--json", "--device", "cpu") == 0
    costs = json.loads(capsys.readouterr().out)
    assert (round(costs["gflops"], 1), round(costs["parameters"] / 1e6, 2)) == (28.5, 11.14)
    top = [costs["parts"][name] for name in ("backbone", "neck", "bbox_head")]
    for key in ("parameters", "gflops"):
        assert sum(part[key] for part in top) == pytest.approx(costs[key])
    stem = costs["parts"]["backbone.stem"]
    assert stem["gflops"] == pytest.approx(2 * 27 * 32 * 320**2 / 1e9) and stem["parameters"] == 27 * 32 + 64
    assert stem["memory_mb"] == (32 * 320**2 + 3 * 640**2) * 4 / 2**20  # its output, and the reordered input
    assert costs["memory_mb"] == max(part["memory_mb"] for part in top) and stem["latency_ms"] > 0


def test_a_deformable_convolution_counts_as_the_plain_one(monkeypatch):
    model = load_config("cpdd_n_visdrone").model
    deformable = count(model, (64, 96))["gflops"]
    for module in (ds_conv, dyhead_block):
        monkeypatch.setattr(
            module,
            "deform_conv2d",
            lambda x, offset, w, mask=None, stride=1: torch.conv2d(
                x, w, None, stride, [s // 2 for s in w.shape[2:]]
            ),
        )
    assert deformable == pytest.approx(count(model, (64, 96))["gflops"])
