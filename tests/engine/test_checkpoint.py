import os
import signal
import sys

import pytest
import torch
from mmengine.logging import HistoryBuffer

from aerodet import AerodetError, Detector
from aerodet.engine import jobs
from aerodet.weights.checkpoint import read_checkpoint
from helpers import TINY, TINY_FLAGS, cli, run, write


def test_a_checkpoint_is_plain_data(trained):
    meta = torch.load(trained, weights_only=True)["meta"]
    assert meta["format_version"] == 1 and meta["dataset_meta"]["classes"] == ("pedestrian", "car", "truck")
    assert meta["config_data"]["model"]["neck"]["type"] == "ESFD"


def test_a_run_killed_while_saving_resumes(scenes, tmp_path):
    code = """
import os, sys, torch, aerodet.cli
save, calls = torch.save, []
def die_on_the_second(content, file):
    calls.append(save(content, file))
    if len(calls) == 2:
        file.truncate(1000)
        os.kill(os.getpid(), 9)
torch.save = die_on_the_second
aerodet.cli.main(sys.argv[1:])
"""
    args = ["train", "yolov8_n_visdrone", "--data", scenes, "--work-dir", tmp_path, "--epochs", 2, *TINY_FLAGS]
    assert run(sys.executable, "-c", code, *args, check=False).returncode == -signal.SIGKILL
    assert read_checkpoint(tmp_path / "last.pth")["meta"]["epoch"] == 1
    assert cli(*args, "--resume") == 0
    assert read_checkpoint(tmp_path / "last.pth")["meta"]["iter"] == 8 and not list(tmp_path.glob(".*partial*"))


@pytest.mark.parametrize("how", ["system", "exec", "getattr"])
def test_pickled_code_never_runs(tmp_path, how):
    mark = tmp_path / "ran"

    class Payload:
        def __reduce__(self):
            calls = dict(system=(os.system, (f"touch {mark}",)), exec=(exec, (f"open('{mark}', 'w')",)))
            return calls.get(how, (mark.touch, ()))

    torch.save({"state_dict": {"w": torch.ones(1)}, "meta": {"extra": Payload()}}, tmp_path / "bad.pth")
    with pytest.raises(AerodetError, match=r"bad\.pth"):
        Detector(tmp_path / "bad.pth")
    assert not mark.exists()


@pytest.mark.parametrize("how", ["type", "nms", "tracker", "imports", "text"])
def test_the_stored_config_cannot_run_code(trained, tmp_path, how, monkeypatch):
    mark, checkpoint = tmp_path / "ran", read_checkpoint(trained)
    code, config = f"open('{mark}', 'w')", checkpoint["meta"]["config_data"]
    monkeypatch.syspath_prepend(write(tmp_path / "planted.py", code).parent)
    if how == "type":
        config["model"]["neck"] = dict(type="subprocess.run", args=["touch", str(mark)])
    elif how == "nms":
        config["model"]["test_cfg"]["nms"]["type"] = code
    elif how == "tracker":
        config["model"]["bbox_head"]["bbox_coder"] = dict(type="mmdet.CameraMotionCompensation", warp_mode=code)
    elif how == "imports":
        config["custom_imports"] = dict(imports=["planted"])
        config["model"]["neck"]["type"] = "planted.Neck"
    else:
        checkpoint["meta"] = dict(cfg=code, config=code)
    torch.save(checkpoint, tmp_path / "bad.pth")
    with pytest.raises(AerodetError, match=r"bad\.pth: (names|was not saved by aerodet)"):
        Detector(tmp_path / "bad.pth")
    assert not mark.exists()


def test_mmengines_checkpoints_open(trained, scenes, tmp_path):
    ours = read_checkpoint(trained)
    hub = {"log_scalars": {"loss": HistoryBuffer([1.0], [1])}}
    torch.save(
        {"state_dict": ours["state_dict"], "meta": {"cfg": "1/0"}, "message_hub": hub}, tmp_path / "stock.pth"
    )
    scores = [
        jobs.test("ptcdet_n_demo", p, tmp_path, data_root=scenes, **TINY)
        for p in (trained, tmp_path / "stock.pth")
    ]
    assert scores[0] == scores[1] and scores[0]["visdrone/AP50"] > 0


def test_a_later_format_is_refused(tmp_path):
    torch.save({"state_dict": {"w": torch.ones(1)}, "meta": {"format_version": 2}}, tmp_path / "new.pth")
    with pytest.raises(AerodetError, match="format version 2"):
        read_checkpoint(tmp_path / "new.pth")
