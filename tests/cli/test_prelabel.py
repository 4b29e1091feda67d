import shutil
import zipfile

import numpy as np
import pytest

from aerodet import Detector
from aerodet.analysis.data_check import check
from aerodet.datasets.layout import discover
from aerodet.datasets.splits import read_split
from aerodet.ops.one_box import one_box_each
from helpers import ROOT, cli, write, write_picture

MODEL = ROOT / "checkpoints/aerodet_n_visdrone.pth"


def read_back(folder):
    report = check(discover(folder), 640)
    assert not report.problems
    return report.splits["train"]


@pytest.mark.parametrize("format", ["yolo", "coco"])
def test_real_frames_are_read_back_with_one_box_an_object(shared, tmp_path, format):
    frames = sorted((shared / "VisDrone/VisDrone2019-DET-val/images").iterdir())[::20]
    assert cli("prelabel", MODEL, *frames, "--to", format, "--out", tmp_path) == 0
    split, detector, dropped = read_back(tmp_path), Detector(MODEL), 0
    assert split.classes == detector.classes
    detector.predictor.one_box = False
    for record, frame, found in zip(split.records, frames, detector(frames), strict=True):
        rows = one_box_each(found.boxes, found.scores, found.labels)
        assert record.path.read_bytes() == frame.read_bytes() and np.array_equal(record.labels, found.labels[rows])
        assert np.allclose(record.corners(), found.boxes[rows], atol=0.01)
        dropped += len(found.boxes) - len(rows)
    assert dropped and sum(len(read_split(discover(tmp_path), name).records) for name in ("train", "val")) == 5


def test_a_card_with_namesakes_a_video_and_a_broken_file(tmp_path, capsys):
    card, out = tmp_path / "card", tmp_path / "card/draft"
    for name in ("100/DJI_1.JPG", "101/DJI_1.JPG", "101/DJI_2.png"):
        write_picture(card / name)
    write(card / "100/flight.mp4", "video")
    write(card / "100/cut.png", (card / "101/DJI_2.png").read_bytes()[:-60])
    command = ["prelabel", MODEL, card, "--to", "yolo", "--out", out, "--size", 64, "--classes", "van,car"]
    for _ in range(2):  # the first run's copies are no input to the second
        assert cli(*command, "--conf", 0.9) == 1
        said = capsys.readouterr()
        assert "cut.png" in said.err and "1 .mp4" in said.err and "1 of 4 images could not be read" in said.out
        assert sorted(path.name for path in (out / "images").iterdir()) == [
            "100_DJI_1.jpg",
            "101_DJI_1.jpg",
            "DJI_2.png",
        ]
    split = read_back(out)
    assert split.class_counts() == dict(car=0, van=0) and (out / "classes.txt").read_text() == "car\nvan\n"

    with zipfile.ZipFile(out / "cvat.zip") as archive:
        archive.extractall(tmp_path / "cvat")
    shutil.copytree(out / "images", tmp_path / "cvat/obj_train_data", dirs_exist_ok=True)
    assert [r.name for r in read_back(tmp_path / "cvat").records] == [r.name for r in split.records]

    corrected = write(out / "labels/DJI_2.txt", "0 .5 .5 .1 .1\n")
    assert cli(*command, "--overwrite") == 1 and "would be replaced" in capsys.readouterr().err
    assert corrected.read_text() == "0 .5 .5 .1 .1\n"
