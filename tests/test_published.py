import sys
from pathlib import Path

import pytest
import torch
import yaml

from aerodet import load_config
from aerodet.engine import jobs
from aerodet.weights.checkpoint import plain, read_checkpoint
from helpers import ROOT, run

MODELS = yaml.safe_load((ROOT / "configs/aerodet/metafile.yml").read_text())["Models"]
SHIPPED = {Path(model["Weights"]).stem: model for model in MODELS if "Weights" in model}


def test_publishing_keeps_the_weights_and_drops_the_rest(trained, scenes, tmp_path):
    command = [sys.executable, ROOT / "tools/publish.py", trained, out := tmp_path / "shared.pth"]
    run(*command)
    before, after = read_checkpoint(trained), read_checkpoint(out)
    assert set(after) == {"state_dict", "meta"} and out.stat().st_size < trained.stat().st_size / 5
    assert str(scenes.parent) in repr(before["meta"]) and str(scenes.parent) not in repr(after["meta"])
    torch.testing.assert_close(after["state_dict"], before["state_dict"], check_dtype=False, rtol=1e-3, atol=1e-7)
    assert "already exists" in run(*command, check=False).stderr


@pytest.mark.parametrize("listed", SHIPPED.values(), ids=SHIPPED)
def test_a_shipped_checkpoint_is_small_of_its_config_and_credited(listed):
    path, config = ROOT / listed["Weights"], load_config(listed["Name"])
    meta = read_checkpoint(path.name)["meta"]
    assert path.stat().st_size < 8e6 and "'/" not in repr(meta["config_data"])
    assert meta["config_data"]["model"]["backbone"] == plain(config.model.backbone)
    assert meta["config_data"]["train_dataloader"]["dataset"]["pipeline"] == plain(
        config.train_dataloader.dataset.pipeline
    )
    assert 0.1 < meta["conf"] < 0.6
    assert ("non-commercial" if "visdrone" in path.name else "CC BY 4.0") in meta["terms"]


def test_the_metafile_lists_every_shipped_checkpoint():
    assert set(SHIPPED) == {path.stem for path in (ROOT / "checkpoints").glob("*.pth")}


def test_the_thermal_checkpoint_finds_the_people_and_cars_of_real_frames(shared, tmp_path):
    scores = jobs.test(
        None, "aerodet_n_hituav", tmp_path, data_root=shared / "HIT-UAV-sample/normal_xml", split="val"
    )
    assert scores["ultralytics/AP50/Person"] > 0.7 and scores["ultralytics/AP50/Car"] > 0.7


def test_the_visdrone_checkpoint_scores_what_its_metafile_says(shared, tmp_path):
    listed = SHIPPED["aerodet_n_visdrone"]
    scores = jobs.test(
        None, "aerodet_n_visdrone", tmp_path, protocols=["ultralytics"], data_root=shared / "VisDrone"
    )
    assert scores["ultralytics/AP50"] == pytest.approx(listed["Results"][0]["Metrics"]["AP50"], abs=0.002)
    assert scores["ultralytics/AP50"] >= 0.35
