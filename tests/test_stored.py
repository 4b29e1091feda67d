"""What users stored with each release still opens whole. `tests/stored/make.sh` made the files."""

import json
import shutil

import pytest
from torch.testing import assert_close

from aerodet.analysis.sweep.run import sweep
from aerodet.engine.jobs import evaluate, train
from aerodet.weights.checkpoint import read_checkpoint
from helpers import ROOT


@pytest.fixture(params=sorted((ROOT / "tests/stored").glob("*.zip")), ids=lambda path: path.stem)
def stored(request, tmp_path, monkeypatch):
    """The current folder, which is named after a release and holds its files."""
    folder = tmp_path / request.param.stem
    shutil.unpack_archive(request.param, folder)
    monkeypatch.chdir(folder)
    return folder


@pytest.mark.parametrize(
    "model, config", [("run/last.pth", None), ("run/last.pth", "tiny.py"), ("model.onnx", None)]
)
def test_a_model_scores_as_it_did_on_the_images_that_it_held_out(stored, model, config):
    scored = evaluate(config, model, data_root="scenes/train")
    assert [record.name for record in scored.truth.records] == (stored / "run/splits/val.txt").read_text().split()
    then = json.loads((stored / "run/scores.json").read_text())
    assert then["visdrone/AP50"] > 0.4 and scored.metrics == pytest.approx(then, abs=1e-4)


def test_a_run_resumes_to_the_weights_that_it_reached_unbroken(stored):
    unbroken = read_checkpoint("run/last.pth")
    train("tiny.py", resume="run/epoch_23.pth", data_root="scenes/train")
    resumed = read_checkpoint("run/last.pth")
    assert resumed["meta"]["iter"] == unbroken["meta"]["iter"] and resumed["meta"]["history"]["train"]
    # Other CPUs round otherwise, and some train this config in bfloat16.
    kernels = [name for name, tensor in unbroken["state_dict"].items() if tensor.dim() > 1]
    assert_close(
        *([each["state_dict"][name] for name in kernels] for each in (resumed, unbroken)), rtol=0, atol=2e-3
    )


def test_a_sweeps_results_are_reported_without_training_again(stored, capsys):
    then = json.loads((stored / "sweep/report.json").read_text())
    epochs = round(json.loads((stored / "sweep/plain/seed0/result.json").read_text())["epochs"])
    assert sweep("study.py", "sweep", data_root="scenes", epochs=epochs) == []
    assert capsys.readouterr().out.count("finished earlier") == 2
    now = json.loads((stored / "sweep/report.json").read_text())
    assert [row["runs"] for row in now["rows"].values()] == [row["runs"] for row in then["rows"].values()]
    if stored.name == "0.2.0":
        report = (stored / "sweep/report.md").read_text()
        assert "Weights scored: the best on these same images, which flatters them" in report
        assert "There is no interval for slower, because a run was stored by aerodet 0.2.0" in report
    else:
        interval = then["rows"]["slower"]["differences"]["AP50"]
        assert interval["low"] < interval["high"]
        assert now["rows"]["slower"]["differences"]["AP50"] == pytest.approx(interval)
