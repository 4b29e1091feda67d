import json
import pickle
import shutil
import sys

import pytest
import torch

from helpers import ROOT, TINY_FLAGS, cli, failure, run, write


def test_bad_input_gets_one_line_with_the_file_and_the_cause(scenes, trained, tmp_path, capsys):
    data = shutil.copytree(scenes, tmp_path / "data")
    train = ["train", "yolov8_n_visdrone", "--work-dir", tmp_path / "run", "--epochs", 1, *TINY_FLAGS]
    assert f"{tmp_path / 'absent'}: no such data folder" in failure(capsys, *train, "--data", tmp_path / "absent")

    image = data / "train/images/synthetic_train_0003.jpg"
    image.write_bytes(image.read_bytes()[:900])  # the header is whole, so a worker meets it
    in_worker = [*train, "train_dataloader.num_workers=1", "--data", data]
    assert failure(capsys, *in_worker).startswith(f"{image}: cannot decode")

    label = write(data / "train/annotations/synthetic_train_0001.txt", "1,2,3,4,1,4,0,0\n1,2,3\n")
    assert failure(capsys, *train, "--data", data).startswith(f"{label}, row 2: has 3 values")

    test = ["test", "yolov8_n_visdrone", trained, "--work-dir", tmp_path / "run"]
    assert f"{trained}: is a checkpoint of another model (ptcdet_n_demo)" in failure(capsys, *test)
    cut = write(tmp_path / "cut.pth", trained.read_bytes()[:5000])
    assert f"{cut}: not a PyTorch checkpoint" in failure(capsys, "detect", cut, image, "--out", tmp_path / "out")
    swapped = ["test", "ptcdet_n_demo", *test[2:], "--cfg-options", "classes=car,truck,pedestrian"]
    assert "was trained on the classes" in failure(capsys, *swapped)


def test_the_test_tool_repeats_the_runs_scores_and_takes_mmdetections_flags(trained, scenes, tmp_path):
    args = [
        "ptcdet_n_demo",
        trained,
        "--work-dir",
        tmp_path,
        "--out",
        tmp_path / "a.pkl",
        "--show-dir",
        tmp_path / "shown",
    ]
    printed = run(sys.executable, ROOT / "tools/test.py", *args, *TINY_FLAGS).stdout
    (scores,) = tmp_path.glob("*/scores.json")
    in_training = json.loads((trained.parent / "scores.json").read_text())
    # Ultralytics' precision and recall are interpolated between scores, which folding the norms rounds otherwise.
    assert json.loads(scores.read_text()) == pytest.approx(in_training, abs=1e-4)
    assert "Protocol: visdrone" in printed and "Protocol: ultralytics-8.3" in printed and "\ntruck " in printed
    assert (
        len(pickle.loads((tmp_path / "a.pkl").read_bytes())) == len(list((tmp_path / "shown").glob("*.jpg"))) == 5
    )


def test_mirrored_boxes_come_back_to_their_objects(trained, tmp_path):
    assert cli("test", "ptcdet_n_demo", trained, "--work-dir", tmp_path, "--tta", *TINY_FLAGS) == 0
    plain, merged = (
        json.loads(p.read_text()) for p in (trained.parent / "scores.json", *tmp_path.glob("*/scores.json"))
    )
    assert merged != plain and merged["visdrone/AP50"] > 0.7 * plain["visdrone/AP50"]


@pytest.fixture
def types(monkeypatch):
    """Gains the type of each convolution's output."""
    seen, convolve = set(), torch.nn.Conv2d.forward
    monkeypatch.setattr(torch.nn.Conv2d, "forward", lambda *args: seen.add((y := convolve(*args)).dtype) or y)
    return seen


def test_training_flags(scenes, tmp_path, monkeypatch, types):
    monkeypatch.setattr("aerodet.accel.devices.has_fast_bfloat16", lambda kind: False)  # so only --amp can give it
    flags = ["--data", scenes, "--work-dir", tmp_path, "--epochs", 1, "--amp", "--auto-scale-lr", "--batch", 4]
    assert cli("train", "ptcdet_n_visdrone", *TINY_FLAGS, *flags) == 0
    (log,) = tmp_path.glob("*/vis_data/scalars.json")
    line = json.loads(log.read_text().splitlines()[0])
    assert line["step"] == 2 and line["lr"] == pytest.approx(0.01 * 4 / 64 * 0.505)
    assert torch.bfloat16 in types


@pytest.mark.parametrize(
    "native, options, expected",
    [(True, [], True), (False, [], False), (True, ["optim_wrapper.amp=False"], False)],
)
def test_a_cpu_trains_in_bfloat16_if_it_has_the_instructions(
    scenes, tmp_path, monkeypatch, capsys, types, native, options, expected
):
    monkeypatch.setattr("aerodet.accel.devices.has_fast_bfloat16", lambda kind: native)
    flags = ["--data", scenes, "--work-dir", tmp_path, "--epochs", 1]
    assert cli("train", "yolov8_n_visdrone", *flags, *TINY_FLAGS, *options) == 0
    printed = capsys.readouterr().out
    assert (torch.bfloat16 in types) == ("1 × cpu, bfloat16 into" in printed) == expected
    assert "too little to store a score threshold" in printed
