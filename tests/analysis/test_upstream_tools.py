"""With compiled MMCV the scripts run directly, on a run's own config. Otherwise `aerodet tool` runs them."""

import json
import pickle
import re
import sys

import pytest

from aerodet.analysis.upstream_tools import tools
from aerodet.compat.mmcv_ext import has_compiled_mmcv
from aerodet.engine.jobs import train
from helpers import TINY, cli, run


@pytest.fixture(scope="module", params=["ptcdet_n_demo", "cpdd_n_demo"])
def finished(request, scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    options = {**TINY, "train_cfg.val_interval": 1, "default_hooks.logger.interval": 1}
    train(request.param, folder, data_root=scenes, epochs=2, **options)
    return folder / f"{request.param}.py"


@pytest.fixture
def tool(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(name, *args):
        if has_compiled_mmcv():
            script = next(path for key, path in tools("mmdet").items() if key.rpartition("/")[2] == name)
            return run(sys.executable, script, *args, env=dict(MPLBACKEND="agg")).stdout
        assert cli("tool", "mmdet", name, *args) == 0
        return capfd.readouterr().out

    return call


def test_test_and_confusion_matrix(tool, finished, tmp_path):
    tool("test", finished, finished.with_name("last.pth"), "--out", "found.pkl", "--work-dir", "test")
    scores = (
        json.loads(path.read_text())
        for path in (finished.with_name("scores.json"), *tmp_path.glob("test/*/scores.json"))
    )
    assert next(scores) == pytest.approx(next(scores), abs=1e-6)
    assert len(pickle.loads((tmp_path / "found.pkl").read_bytes())) == 5
    tool("confusion_matrix", finished, "found.pkl", "matrix")
    assert (tmp_path / "matrix/confusion_matrix.png").stat().st_size


def test_get_flops(tool, finished):
    text = tool("get_flops", finished, "--num-images", 1)
    assert float(re.search(r"Params: ([\d.]+)M", text)[1]) == pytest.approx(
        3.25 if "ptc" in finished.name else 3.94, abs=0.01
    )
    assert "Input shape: (64, 96)" in text


@pytest.mark.parametrize("finished", ["ptcdet_n_demo"], indirect=True)
def test_the_data_and_log_tools(tool, finished, tmp_path):
    tool("browse_dataset", finished, "--output-dir", "seen", "--not-show")
    assert len(list((tmp_path / "seen").iterdir())) == 8
    for task in ("dataset", "dataloader"):
        flags = ["--dataset-type", "train", "--max-iter", 3, "--num-warmup", 1, "--work-dir", task]
        # It logs through a logger that a process makes only once.
        launch = (
            [tools("mmdet")["analysis_tools/benchmark"]]
            if has_compiled_mmcv()
            else ["-m", "aerodet", "tool", "mmdet", "benchmark"]
        )
        assert "Overall fps" in run(sys.executable, *launch, finished, "--task", task, *flags).stdout
    (log,) = finished.parent.glob("*/vis_data/scalars.json")
    assert "average iter time" in tool("analyze_logs", "cal_train_time", log)
    tool("analyze_logs", "plot_curve", log, "--keys", "loss_cls", "bbox_mAP_50", "--out", "curve.png")
    assert (tmp_path / "curve.png").stat().st_size


@pytest.mark.gpu
def test_the_inference_benchmark(tool, finished):
    flags = ["--checkpoint", finished.with_name("last.pth"), "--max-iter", 4, "--num-warmup", 1]
    assert "Overall fps" in tool("benchmark", finished, "--task", "inference", *flags)


@pytest.mark.skipif(has_compiled_mmcv(), reason="is about `aerodet tool`")
def test_names_and_settings_reach_a_tool(tool, scenes, capfd):
    text = tool(
        "get_flops",
        "ptcdet_modules:mfea",
        "--num-images",
        1,
        "--cfg-options",
        f"data_root={scenes}",
        "image_size=192",
    )
    assert "Input shape: (128, 192)" in text
    assert cli("tool", "mmdet", "get_flop") == 1 and "has no tool" in capfd.readouterr().err


@pytest.mark.skipif(has_compiled_mmcv(), reason="that environment has no TensorBoard")
def test_tensorboard_gets_the_scores(scenes, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    backends = {"visualizer.vis_backends": [dict(type="LocalVisBackend"), dict(type="TensorboardVisBackend")]}
    runner = train("ptcdet_n_demo", tmp_path, data_root=scenes, epochs=1, **TINY, **backends)
    (event,) = EventAccumulator(str(next(tmp_path.glob("*/vis_data")))).Reload().Scalars("loss")
    assert event.step == 4 and event.value == pytest.approx(runner.message_hub.get_scalar("train/loss").mean())
