import csv
import json
import os
import shutil
import statistics
import subprocess
import sys
import time

import pytest
import torch

from aerodet import AerodetError
from aerodet.analysis.sweep.launch import slots
from aerodet.analysis.sweep.markup import comma_separated, latex_text, markdown_text
from aerodet.analysis.sweep.plan import plan
from aerodet.analysis.sweep.store import RunFolder
from helpers import TINY_FLAGS, cli, run, write

STUDY = """
_base_ = "aerodet::demo/ptcdet_n_demo.py"
title = "Mine & yours"
train_cfg = dict(val_interval=4)
rows = dict(
    plain=dict(model_from="yolov8_n_visdrone", label="=plain_100%", paper=dict(AP50=0.5)),
    broken={"model.backbone.type": "NoSuchBackbone"},
)
"""
FLAGS = ["--epochs", 12, *(flag for flag in TINY_FLAGS if "val_interval" not in flag)]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture(scope="module")
def swept(scenes, tmp_path_factory):
    """The arguments of a finished sweep, its folder, and what it printed."""
    folder = tmp_path_factory.mktemp("sweep")
    args = ["sweep", write(folder / "study.py", STUDY), "--data", scenes, *FLAGS, "--jobs", 2]
    done = run(sys.executable, "-m", "aerodet", *args, "--seeds", 2, "--out", folder / "out", check=False)
    return args, folder / "out", done


def test_a_failed_row_stops_no_other_and_the_report_holds_the_runs(swept):
    _, out, done = swept
    assert done.returncode == 1 and "broken/seed1: " in done.stderr and "NoSuchBackbone" in done.stderr
    plain, broken = csv.DictReader((out / "report.csv").read_text().splitlines())
    scores = [json.loads(next(out.glob(f"plain/seed{s}/test/*/scores.json")).read_text()) for s in (0, 1)]
    values = [each["visdrone/AP50"] for each in scores]
    assert values[0] != values[1] and (plain["runs"], broken["runs"], broken["AP50"]) == ("2", "0", "")
    assert (float(plain["AP50"]), float(plain["AP50_std"])) == (statistics.fmean(values), statistics.stdev(values))
    assert (plain["label"], plain["protocol"], plain["AP50_paper"]) == ("'=plain_100%", "visdrone", "0.5")
    assert (
        float(plain["parameters"]) == 3_011_433 - 16
    )  # Ultralytics' count for 3 classes, without its fixed DFL layer
    cell = f"{100 * statistics.fmean(values):.2f} ± {100 * statistics.stdev(values):.2f} (paper: 50.00)"
    assert cell in (out / "report.md").read_text() and "NoSuchBackbone" in (out / "report.md").read_text()
    assert cell.replace("±", r"$\pm$") in (out / "report.tex").read_text()
    curves = RunFolder.of(out, "plain", 0).result()["curves"]
    assert [epoch for epoch, _ in curves["AP50"]] == [4, 8, 12] and len(curves["loss"]) == 12
    assert max(value for _, value in curves["AP50"]) <= 1 and (out / "curves_AP50.png").stat().st_size


def test_a_killed_sweep_resumes_to_the_same_result(swept, tmp_path):
    args, out, _ = swept
    args, folder = [*args, "--rows", "plain", "--out", tmp_path], tmp_path / "plain/seed0"
    with subprocess.Popen([sys.executable, "-m", "aerodet", *map(str, args)]) as sweep:
        wait_for((folder / "last.pth").exists)
        sweep.kill()
    assert not (folder / "result.json").exists() and cli(*args) == 0
    assert "Resuming" in (folder / "console.log").read_text()
    weights = (torch.load(each / "plain/seed0/last.pth")["state_dict"] for each in (out, tmp_path))
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    first, second = (RunFolder.of(each, "plain", 0).result() for each in (out, tmp_path))
    assert dict(first["figures"], fps=0) == dict(second["figures"], fps=0)


def test_finished_rows_are_skipped_and_changed_ones_noticed(swept, tmp_path, capsys):
    args, out, _ = swept
    out = shutil.copytree(out, tmp_path / "moved")
    args, log = [*args, "--rows", "plain", "--out", out], (out / "plain/seed0/console.log").read_text()
    assert cli(*args) == 0 and "plain/seed0: finished earlier" in capsys.readouterr().out
    before = sorted(out.rglob("*"))
    assert cli(*args, "--epochs", 13, "--dry-run") == 0 and "changed" in capsys.readouterr().out
    assert sorted(out.rglob("*")) == before and (out / "plain/seed0/console.log").read_text() == log


def test_a_replaced_run_is_kept_and_comes_back(tmp_path):
    folder = RunFolder.of(tmp_path, "row", 0)
    folder.prepare("a")
    write(folder.result_file, "first")
    assert [folder.state(digest) for digest in "ab"] == ["finished", "changed"]
    folder.prepare("b")
    assert folder.state("b") == "new"
    write(folder.path / "last.pth", "")
    assert [folder.state(digest) for digest in "ab"] == [
        "finished",
        "unfinished",
    ] and not folder.result_file.exists()
    folder.prepare("a")
    assert folder.result_file.read_text() == "first" and folder.state("b") == "unfinished"


def test_what_changes_a_digest(scenes, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    module = write(tmp_path / "own_gate.py", "class OwnGate: pass")
    text = "rows = dict(a={}, b={'model.neck.type': 'OwnGate'})\ncustom_imports = dict(imports=['own_gate'])"
    study, data = write(tmp_path / "s.py", f"_base_ = 'aerodet::demo/ptcdet_n_demo.py'\n{text}"), tmp_path / "data"
    shutil.copytree(scenes, data)

    def same(**options):
        return [a.digest == b.digest for a, b in zip(first.rows, plan(study, {"data_root": data, **options}).rows)]

    first = plan(study, dict(data_root=scenes))
    assert same() == same(**{"train_dataloader.num_workers": 7}) == [True, True]
    assert same(image_size=320) == [False, False]
    module.write_text("class OwnGate: version = 2")
    assert same() == [True, False]
    next((data / "val/annotations").iterdir()).write_text("1,2,3,4,1,4,0,0\n")
    assert same() == [False, False]


def test_result_files_score_as_the_run_that_made_them(swept, trained, scenes, tmp_path):
    args, out, _ = swept
    out = shutil.copytree(out, tmp_path / "out")
    cli("test", trained, "--data", scenes, "--submission", tmp_path / "found", "--work-dir", tmp_path / "test")
    assert cli(*args, "--rows", "plain", "--out", out, "--results", f"theirs={tmp_path / 'found'}") == 0
    (theirs,) = json.loads((out / "report.json").read_text())["rows"]["theirs"]["runs"]
    expected = json.loads(next(tmp_path.glob("test/*/scores.json")).read_text())["visdrone/AP50"]
    assert theirs["figures"]["AP50"] == pytest.approx(expected, abs=2e-3) and expected > 0.05


SBATCH = """#!/bin/sh
cp "$1" {folder}/script
export SLURM_JOB_ID=7 SLURM_NTASKS=1 SLURM_JOB_NUM_NODES=1 SLURM_NODEID=0 SLURM_PROCID=0 SLURM_LOCALID=0
bash "$1" >{folder}/job.log 2>&1 &
echo "Submitted batch job 7"
"""


def test_slurm_gets_the_parameters_and_runs_the_row(swept, tmp_path, monkeypatch):
    srun = f'#!/bin/sh\nwhile [ "$1" != "{sys.executable}" ]; do shift; done\nexec "$@"'
    for name, text in dict(sbatch=SBATCH.format(folder=tmp_path), srun=srun, sacct="#!/bin/sh").items():
        write(tmp_path / "bin" / name, text).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    args = [*swept[0][:-2], "--rows", "plain", "--out", tmp_path / "out", "--epochs", 1]
    assert cli(*args, "--slurm", "slurm_partition=drones") == 0
    assert "--partition=drones" in (tmp_path / "script").read_text()
    assert RunFolder.of(tmp_path / "out", "plain", 0).result()["epochs"] == 1


def test_runs_share_out_gpus_and_threads():
    assert [(s["CUDA_VISIBLE_DEVICES"], s["OMP_NUM_THREADS"]) for s in slots(None, ["2", "5"], 16)] == [
        ("2", "8"),
        ("5", "8"),
    ]
    assert [s["CUDA_VISIBLE_DEVICES"] for s in slots(3, ["0", "1"], 2)] == ["0", "1", "0"]
    assert slots(None, [], 6) == [dict(OMP_NUM_THREADS="6", MKL_NUM_THREADS="6")]


def test_labels_stay_text():
    assert latex_text(r"\input{x}_50%") == r"\textbackslash{}input\{x\}\_50\%"
    assert markdown_text("a|b <i>\n[c](d) e_f _g_") == r"a\|b \<i\> \[c\](d) e_f \_g\_"
    assert comma_separated([["@a", -1.5, None]]) == "'@a,-1.5,\r\n"


@pytest.mark.parametrize(
    "rows, cause",
    [
        ("None", "no study"),
        ("{'../up': {}}", "row name"),
        ("dict(a={}, A={})", "unique"),
        ("dict(a=dict(paper=dict(mAP=1)))", "a.paper"),
    ],
)
def test_a_bad_study_is_refused_before_any_run(rows, cause, scenes, tmp_path):
    study = write(tmp_path / "s.py", f"_base_ = 'aerodet::demo/ptcdet_n_demo.py'\nrows = {rows}")
    with pytest.raises(AerodetError, match=cause):
        plan(study, dict(data_root=scenes))
