import json
import re

import pytest
import torch

from aerodet.analysis.selftest import run, speed, training
from aerodet.analysis.selftest.result import attempt
from aerodet.models import MFEA, RFAConv
from aerodet.ops.deform_portable import _Reads
from helpers import cli, write


def selftest(tmp_path, *flags):
    status = cli("selftest", "--out", tmp_path / "report.json", *flags)
    return status, json.loads((tmp_path / "report.json").read_text(encoding="utf-8"))


def with_gradient_times(x, factor):
    return x.detach() + factor * (x - x.detach())


def test_a_sound_machine_passes_and_may_repeat_the_test(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(speed, "SIZE", 64)
    for part in ("speed", "gradients"):
        status, report = selftest(tmp_path, "--models", "aerodet_n_visdrone", "--only", part)
        assert status == 0 and {check["status"] for check in report["checks"]} == {"ok"}
    assert report["environment"]["torch"] == torch.__version__ and report["unfinished"] is None
    assert [check["name"] for check in report["checks"]] == ["aerodet_n_visdrone", "NMS"]
    assert re.search(r"step [\d,]+ ms and peak memory [1-9]\d* MB .* frame [\d.]+ ms", capsys.readouterr().out)


def plant_in_one_form(monkeypatch):
    right = RFAConv.by_tap
    monkeypatch.setattr(RFAConv, "by_tap", lambda self, x: right(self, with_gradient_times(x, 1.001)))


def plant_in_an_operator(monkeypatch):
    right = _Reads.chain
    monkeypatch.setattr(_Reads, "chain", lambda self, grad: right(self, grad * 1.001))


def plant_in_float32(monkeypatch):
    right = MFEA.forward

    def forward(self, x):
        return right(self, with_gradient_times(x, 1.5) if x.dtype == torch.float32 else x)

    monkeypatch.setattr(MFEA, "forward", forward)


def plant_in_every_form(monkeypatch):
    right = MFEA.forward
    monkeypatch.setattr(MFEA, "forward", lambda self, x: right(self, with_gradient_times(x, 1.05)))


@pytest.mark.parametrize(
    ("plant", "model", "finding"),
    [
        (plant_in_one_form, "ptcdet_n_visdrone", r"gradients in float64: .* last is backbone\.stage4"),
        (plant_in_an_operator, "cpdd_n_visdrone", r"gradients in float64: .*blocks\.1\.spatial_conv_offset"),
        (plant_in_float32, "ptcdet_n_visdrone", "gradients in float32: "),
        (plant_in_every_form, "ptcdet_n_visdrone", "differ from a finite difference"),
    ],
)
def test_a_planted_wrong_gradient_is_caught(plant, model, finding, tmp_path, monkeypatch, capsys):
    plant(monkeypatch)
    status, report = selftest(tmp_path, "--models", model, "--only", "gradients")
    assert status == 1 and "1 of 2 checks failed" in capsys.readouterr().err
    assert report["checks"][0]["status"] == "FAILED" and re.search(finding, report["checks"][0]["summary"])


def test_training_passes_only_if_it_learns(monkeypatch):
    cpu = torch.device("cpu")
    monkeypatch.setitem(training._OPTIONS, "optim_wrapper.amp", False)  # most CPUs emulate 16 bits, slowly
    monkeypatch.setitem(training._OPTIONS, "train_dataloader.num_workers", 0)
    before, after = map(float, re.findall(r"\d+\.\d", training.train_briefly("aerodet_n_visdrone", cpu)))
    assert after < before
    fresh = training.untrained("aerodet_n_visdrone", classes=training.CLASSES).state_dict()
    monkeypatch.setattr(training, "train", lambda *args, **options: None)
    monkeypatch.setattr(training, "read_checkpoint", lambda path: {"state_dict": fresh})
    result = attempt("training", lambda: training.train_briefly("aerodet_n_visdrone", cpu))
    assert result.status == "FAILED" and "did not learn" in result.summary


def test_an_error_fails_one_check_and_an_interruption_names_the_unfinished_one(tmp_path, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr(run, "_checks", lambda *args: [("first", lambda: 1 / 0), ("second", interrupt)])
    status, report = selftest(tmp_path)
    assert status == 130 and report["unfinished"] == "second"
    assert report["checks"][0]["details"][-1] == "ZeroDivisionError: division by zero"


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--device", "cuda:99"], "cuda:99"), (["--models", "ptcdet"], "ptcdet is not one of"), ([], "Move it")],
)
def test_bad_input_is_refused_and_loses_nothing(flags, message, tmp_path, capsys):
    mine = write(tmp_path / "mine.json", "mine")
    assert cli("selftest", "--out", tmp_path / "new.json" if flags else mine, *flags) == 1
    assert message in capsys.readouterr().err and mine.read_text() == "mine"


@pytest.mark.gpu
def test_a_gpu_passes(tmp_path):
    assert selftest(tmp_path, "--device", "cuda")[0] == 0
