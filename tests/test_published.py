import sys

import pytest
import torch
import yaml

from aerodet import load_config
from aerodet.engine import jobs
from aerodet.weights.checkpoint import plain, read_checkpoint
from helpers import ROOT, run

SHIPPED = ROOT / "checkpoints/aerodet_n_visdrone.pth"


def test_publishing_keeps_the_weights_and_drops_the_rest(trained, scenes, tmp_path):
    command = [sys.executable, ROOT / "tools/publish.py", trained, out := tmp_path / "shared.pth"]
    run(*command)
    before, after = read_checkpoint(trained), read_checkpoint(out)
    assert set(after) == {"state_dict", "meta"} and out.stat().st_size < trained.stat().st_size / 5
    assert str(scenes.parent) in repr(before["meta"]) and str(scenes.parent) not in repr(after["meta"])
    torch.testing.assert_close(after["state_dict"], before["state_dict"], check_dtype=False, rtol=1e-3, atol=1e-7)
    assert "already exists" in run(*command, check=False).stderr


def test_the_shipped_checkpoint_is_small_and_of_its_config():
    stored = read_checkpoint(SHIPPED)["meta"]["config_data"]
    assert SHIPPED.stat().st_size < 8e6 and "'/" not in repr(stored)
    assert stored["model"]["backbone"] == plain(load_config("aerodet_n_visdrone").model.backbone)


def test_the_shipped_checkpoint_scores_what_its_metafile_says(shared, tmp_path):
    listed = yaml.safe_load((ROOT / "configs/aerodet/metafile.yml").read_text())["Models"][0]
    assert ROOT / listed["Weights"] == SHIPPED
    scores = jobs.test(
        None, "aerodet_n_visdrone", tmp_path, protocols=["ultralytics"], data_root=shared / "VisDrone"
    )
    assert scores["ultralytics/AP50"] == pytest.approx(listed["Results"][0]["Metrics"]["AP50"], abs=0.002)
    assert scores["ultralytics/AP50"] >= 0.25
