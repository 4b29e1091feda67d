"""The config examples of docs/models.md."""

import re

import pytest
import torch
from mmyolo.models import YOLODetector, YOLOv8Head

from helpers import ROOT, model_of, training_batch, write

EXAMPLES = re.findall(
    r"```python\n(_base_.*?)```", (ROOT / "docs/models.md").read_text(encoding="utf-8"), re.DOTALL
)


@pytest.mark.parametrize(
    ("index", "parts"),
    [
        (0, {"MFEA", "RFAConv", "GAM", "DSConv", "DyHeadModule", "ESFD", "INFLCIoULoss"}),
        (1, {"MFEA", "DSConv", "DyHeadModule", "INFLCIoULoss", "SparseTaskAlignedAssigner"}),
    ],
)
def test_a_mix_by_config_learns_a_batch(tmp_path, index, parts):
    model = model_of(write(tmp_path / "mix.py", EXAMPLES[index]))
    assert parts <= {type(module).__name__ for module in model.modules()}
    assert (type(model) is YOLODetector and type(model.bbox_head) is YOLOv8Head) == (index == 1)
    batch, optimizer, losses = training_batch(), torch.optim.Adam(model.parameters(), 3e-4), []
    for _ in range(6):
        optimizer.zero_grad()
        losses.append(sum(model.loss(*batch).values()))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0] and all(p.grad is not None for p in model.parameters())
