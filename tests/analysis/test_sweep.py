import csv
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from unittest.mock import patch

import pytest
import torch

import aerodet
from aerodet import AerodetError
from aerodet.analysis.sweep import job
from aerodet.analysis.sweep.launch import on_this_machine, slots
from aerodet.analysis.sweep.plan import plan
from aerodet.analysis.sweep.store import RunFolder
from aerodet.engine.jobs import evaluate
from aerodet.evaluation.difference import compare_detections
from helpers import cli, failure, tiny_config, write

STUDY = """
title = "Mine & yours"
train_cfg = dict(max_epochs=48, val_interval=16)  # long enough for every seed to find objects
optim_wrapper = dict(optimizer=dict(lr=0.05))
rows = dict(
    plain=dict(label="=plain_100%", paper=dict(AP50=0.5)),
    gated={"model.backbone.plugins": [dict(cfg=dict(type="MFEA"))], "epochs": 1},
    broken={"model.backbone.type": "NoSuchBackbone"},
)
"""


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def in_this_process(runs, jobs):
    """A new process would spend most of its time on importing PyTorch."""
    for run in runs:
        try:
            job.run_job(run)
        except AerodetError as error:
            write(run.log, f"aerodet: error: {error}")
        yield run


@pytest.fixture(scope="module", autouse=True)
def _without_plots():
    """Drawing takes longer than these runs' training, and other tests look at the plots."""
    with patch("aerodet.evaluation.plots.save_plots"), patch("aerodet.analysis.sweep.report.save_curves"):
        yield


def sweep(*args):
    with patch("aerodet.analysis.sweep.run.on_this_machine", in_this_process):
        return cli(*args)


def sweep_without_training(*args):
    with patch.object(job, "train", side_effect=AssertionError("it trained")):
        return sweep(*args)


def report_of(out):
    return json.loads((out / "report.json").read_text())


@pytest.fixture(scope="module")
def swept(scenes, tmp_path_factory):
    """The arguments of a finished sweep, and its folder. Its data has a test split too."""
    folder = tmp_path_factory.mktemp("sweep")
    data = shutil.copytree(scenes, folder / "Scenes")
    for kind in ("images", "annotations"):
        (data / "test" / kind).mkdir(parents=True)
        for path in sorted((data / "train" / kind).iterdir())[:2]:
            path.rename(data / "test" / kind / f"held_{path.name}")
    args = ["sweep", tiny_config(folder, STUDY, "study"), "--data", data]
    assert sweep(*args, "--seeds", 2, "--out", folder / "out") == 1
    return args, folder / "out"


@pytest.fixture
def copied(swept, tmp_path):
    """The arguments that report the first row of a copy of that sweep, and the copy."""
    out = shutil.copytree(swept[1], tmp_path / "moved")
    return [*swept[0], "--rows", "plain", "--out", out], out


def test_a_failed_row_stops_no_other_and_the_report_holds_the_runs(swept):
    _, out = swept
    plain, _, broken = csv.DictReader((out / "report.csv").read_text().splitlines())
    scores = [json.loads(next(out.glob(f"plain/seed{s}/test/*/scores.json")).read_text()) for s in (0, 1)]
    values = [each["visdrone/AP50"] for each in scores]
    assert values[0] != values[1] and (plain["runs"], broken["runs"], broken["AP50"]) == ("2", "0", "")
    assert (float(plain["AP50"]), float(plain["AP50_std"])) == (statistics.fmean(values), statistics.stdev(values))
    assert (plain["label"], plain["protocol"], plain["AP50_paper"]) == ("'=plain_100%", "visdrone", "0.5")
    cell = f"{100 * statistics.fmean(values):.2f} ± {100 * statistics.stdev(values):.2f}"
    assert cell in (out / "report.md").read_text()
    assert [line.partition(":")[0] for line in report_of(out)["failures"]] == ["broken/seed0", "broken/seed1"]
    assert "NoSuchBackbone" in (out / "report.md").read_text().partition("## Failed")[2]
    curves = RunFolder.of(out, "plain", 0).result()["curves"]
    assert [epoch for epoch, _ in curves["AP50"]] == [16, 32, 48] and len(curves["loss"]) == 48


def test_the_report_says_what_was_run(swept):
    assert report_of(swept[1])["rows"]["plain"]["conditions"] == dict(
        data="Scenes",
        split="val",
        images="5",
        protocol="visdrone",
        starting_weights="none (from scratch)",
        training="48 epochs, 144 steps, batch 2, 96 px",
        scored_weights="the last",
        device="cpu, 1 thread" if torch.get_num_threads() == 1 else f"cpu, {torch.get_num_threads()} threads",
        aerodet_version=aerodet.__version__,
    )


def test_the_interval_is_that_of_the_last_weights_detections(swept, tmp_path):
    runs = {row: [RunFolder.of(swept[1], row, seed) for seed in (0, 1)] for row in ("plain", "gated")}
    scored = {row: [evaluate(None, run.path / "last.pth", tmp_path) for run in runs[row]] for row in runs}
    truth, sides = scored["plain"][0].truth, ([each.detections for each in scored[row]] for row in runs)
    expected = compare_detections("visdrone", truth.records, *sides, truth.classes)["AP50"]
    assert expected.covers_seeds and expected.low < expected.high
    assert report_of(swept[1])["rows"]["gated"]["differences"]["AP50"] == pytest.approx(expected.as_dict())


def test_another_split_is_scored_with_the_best_weights_and_no_training(copied, capsys):
    args, out = copied
    on_val = (out / "plain/seed0/result.json").read_text()
    with patch.object(job, "evaluate", wraps=evaluate) as spy:
        assert sweep_without_training(*args, "--split", "test") == 0
    assert spy.call_args.args[1].name == "best.pth" and (out / "plain/seed0/result.json").read_text() == on_val
    conditions = report_of(out)["rows"]["plain"]["conditions"]
    assert [conditions[key] for key in ("split", "images", "scored_weights", "training")] == [
        *("test", "2", "the best on the val split", "48 epochs, 144 steps, batch 2, 96 px")
    ]
    assert "has no nope split" in failure(capsys, *args, "--split", "nope")
    for weights in out.glob("plain/seed1/*.pth"):
        weights.unlink()
    assert sweep_without_training(*args, "--split", "test", "--seeds", 2) == 1
    assert "plain/seed1: trained earlier, but its checkpoints are gone" in capsys.readouterr().err


def test_a_result_of_0_2_0_is_scored_again_from_its_last_weights_and_kept(copied):
    args, out = copied
    run = RunFolder.of(out, "plain", 0)
    now = run.result()
    added = ("resampled", "weights", "steps", "aerodet_version", "trained_by", "training_device")
    old = {key: value for key, value in now.items() if key not in added} | dict(figures=dict(AP50=0.99))
    write(run.result_file, json.dumps(old))
    assert sweep_without_training(*args) == 0
    assert run.result()["resampled"] == now["resampled"] and run.result()["weights"] == "last.pth"
    assert json.loads((run.path / "result_0.2.0.json").read_text()) == old
    assert f"aerodet: 0.2.0 or earlier (scored by {aerodet.__version__})" in (out / "report.md").read_text()


def test_a_killed_sweep_resumes_to_the_same_result(swept, tmp_path, capsys):
    args, folder = [*swept[0], "--rows", "plain", "--out", tmp_path], tmp_path / "plain/seed0"
    code = "import sys; from aerodet.analysis.sweep import launch, store; from pathlib import Path\n"
    code += "list(launch.on_this_machine([store.RunFolder(Path(sys.argv[1]))], 1))"
    shutil.copytree(swept[1] / "plain/seed0/input", folder / "input")
    with subprocess.Popen([sys.executable, "-c", code, folder]) as launcher:
        wait_for((folder / "last.pth").exists)
        launcher.kill()
    assert RunFolder(folder).progress() == "unfinished" and sweep(*args) == 0
    assert "Resuming" in capsys.readouterr().out
    weights = (torch.load(each / "plain/seed0/last.pth")["state_dict"] for each in (swept[1], tmp_path))
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    first, second = (RunFolder.of(each, "plain", 0).result() for each in (swept[1], tmp_path))
    assert dict(first["figures"], fps=0) == dict(second["figures"], fps=0)


def test_a_process_that_is_killed_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(write(tmp_path / "python", "#!/bin/sh\nkill -9 $$")))
    (tmp_path / "python").chmod(0o755)
    runs = [RunFolder(write(tmp_path / name / "console.log", "").parent) for name in "abc"]
    ended = list(on_this_machine(runs, jobs=2))
    assert set(ended) == set(runs) and all(run.failure().startswith("killed by signal 9") for run in ended)


def test_finished_rows_are_skipped_and_changed_ones_noticed(copied, capsys):
    args, out = copied
    with patch.object(job, "run_job", side_effect=AssertionError("it ran")):
        assert sweep(*args, "--split", "val", "--captions", "plain=Ours") == 0
    assert "plain/seed0: finished earlier" in capsys.readouterr().out
    assert report_of(out)["rows"]["plain"]["label"] == "Ours"
    before = sorted(out.rglob("*"))
    assert cli(*args, "--epochs", 13, "--dry-run") == 0 and "changed" in capsys.readouterr().out
    assert sorted(out.rglob("*")) == before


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
    write(study, f"{study.read_text()}\nreport = dict(baseline='b')")
    assert same() == [True, True]
    module.write_text("class OwnGate: version = 2")
    assert same() == [True, False]
    next((data / "val/annotations").iterdir()).write_text("1,2,3,4,1,4,0,0\n")
    assert same() == [False, False]


def test_result_files_score_as_the_run_that_made_them(copied, tmp_path):
    args, out = copied
    evaluate(None, out / "plain/seed0/last.pth", tmp_path / "test", submission=tmp_path / "found")
    assert sweep(*args, "--results", f"theirs={tmp_path / 'found'}", "--baseline", "theirs") == 0
    compared = report_of(out)["rows"]["plain"]["differences"]["AP50"]
    assert compared["baseline"] == pytest.approx(compared["other"], rel=0.02) and compared["other"] > 0.01
    assert compared["high"] - compared["low"] < compared["other"] / 10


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
    args = [*swept[0], "--rows", "plain", "--out", tmp_path / "out", "--epochs", 1]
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


@pytest.mark.parametrize(
    "study, ticks",
    [
        ("ptcdet_modules", {"MFEA": [1, 2, 3, 4], "WPFA": [2, 3, 4], "ESFD": [3, 4], "INFL-CIoU": [4]}),
        ("cpdd_modules", {"C2fGAM": [1, 5, 6, 7], "P2": [2, 5, 6, 7], "DSC2f": [3, 6, 7], "DyHead": [4, 7]}),
    ],
)
def test_an_ablations_ticks_come_from_its_configs(study, ticks, scenes):
    planned = plan(study, dict(data_root=scenes))
    names = [row.name for row in planned.rows]
    assert [(part, list(map(names.index, rows))) for part, rows in planned.ticks.items()] == list(ticks.items())


@pytest.mark.parametrize(
    "rows, cause",
    [
        ("None", "no study"),
        ("{'../up': {}}", "row name"),
        ("dict(a={}, A={})", "unique"),
        ("dict(a=dict(paper=dict(mAP=1)))", "a.paper"),
        ("dict(a={})\nreport = dict(baseline='b')", "baseline 'b'"),
        ("dict(a={})\nreport = dict(ticks=dict(SE=['b']))", "report.ticks names the row 'b'"),
        ("dict(a={})\nreport = dict(tick={})", "no other keys"),
    ],
)
def test_a_bad_study_is_refused_before_any_run(rows, cause, scenes, tmp_path):
    study = write(tmp_path / "s.py", f"_base_ = 'aerodet::demo/ptcdet_n_demo.py'\nrows = {rows}")
    with pytest.raises(AerodetError, match=cause):
        plan(study, dict(data_root=scenes))
