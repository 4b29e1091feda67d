import json
import shutil
import zipfile
from functools import partial

import cv2
import pytest
from mmengine.config import Config
from mmyolo.registry import DATASETS

import formats
from aerodet.spec.config import complete, find_config, read_config
from aerodet.weights.checkpoint import class_names, read_checkpoint
from helpers import TINY_FLAGS, cli, write


def boxes(*classes):
    return [(name, 10 + 20 * index, 20, 15, 30) for index, name in enumerate(classes)]


AITOD = ("airplane", "bridge", "storage-tank", "ship", "swimming-pool", "vehicle", "person", "wind-mill")
TINY_SET = partial(
    formats.coco, label="annotations/tiny_set_{}.json", folder="{}", objects=boxes("sea_person", "earth_person")
)
WITH_DENSE = partial(TINY_SET, label="annotations/tiny_set_{}_with_dense.json")
PAPERS_SETS = {  # how to write it, its splits, the images in train, val and test, and the labels of an image
    "aitod": (partial(formats.coco, objects=boxes(*AITOD)), dict(train=4, val=2), [4, 2, 2], list(range(8))),
    "tinyperson": (WITH_DENSE, dict(train=5, test=5), [8, 2, 2], [0, 1]),
    "tinyperson_benchmark": (TINY_SET, dict(train=5, test=4), [5, 4, 4], [0, 0]),
    "widerperson": (formats.widerperson, dict(train=8, val=3, test=2), [8, 1, 2], [0, 0, 0]),
    "voc_mask": (partial(formats.voc, objects=boxes("face_mask", "face")), dict(all=11), [8, 1, 2], [1, 0]),
    "shwd": (partial(formats.voc, objects=boxes("hat", "dog", "person")), dict(train=6, val=5), [8, 1, 2], [0, 1]),
}


@pytest.mark.parametrize("family", ["ptcdet", "cpdd"])
@pytest.mark.parametrize("name", PAPERS_SETS)
def test_the_papers_data_sets(tmp_path, family, name):
    make, splits, sizes, labels = PAPERS_SETS[name]
    cfg = Config(
        complete(read_config(f"{family}_s_{name}"), [dict(data_root=make(tmp_path, splits))], "train").cfg
    )
    datasets = [DATASETS.build(cfg[f"{part}_dataloader"].dataset) for part in ("train", "val", "test")]
    assert [len(dataset) for dataset in datasets] == sizes
    assert [dataset.get_data_info(0)["record"].targets()[1].tolist() for dataset in datasets] == [labels] * 3
    as_shipped = Config.fromfile(str(find_config(f"{family}_s_{name}")))
    assert as_shipped.model.bbox_head.head_module.num_classes == len(datasets[0].metainfo["classes"])
    assert as_shipped.val_evaluator == cfg.val_evaluator


def test_own_data_is_one_command(tmp_path, capsys):
    data, run = formats.voc(tmp_path / "data", dict(all=10)), tmp_path / "run"
    before = sorted(data.rglob("*"))
    assert cli("train", "yolov8_n_visdrone", "--data", data, "--work-dir", run, "--epochs", 1, *TINY_FLAGS) == 0
    said = capsys.readouterr().out
    assert "Found voc data" in said and "Classes: boat, no. Protocols: coco, ultralytics." in said
    assert class_names(read_checkpoint(run / "last.pth")) == ("boat", "no") and sorted(data.rglob("*")) == before
    train, val = ((run / f"splits/{name}.txt").read_text().split() for name in ("train", "val"))
    assert len(val) == 2 and sorted(train + val) == formats.names("all", 10)

    def images_scored(*flags):
        assert (
            cli("test", "yolov8_n_visdrone", run / "last.pth", "--work-dir", run / "test", *flags, *TINY_FLAGS)
            == 0
        )
        said = capsys.readouterr().out
        assert "Protocol: coco" in said
        return int(said.partition(" images,")[0].split()[-1])

    copy, other = shutil.copytree(data, tmp_path / "copy"), formats.yolo(tmp_path / "other", dict(train=7))
    assert [images_scored(), images_scored("--data", copy), images_scored("--data", other)] == [2, 2, 7]

    # After the pool has grown, neither way to test scores an image that was trained on.
    for number in range(20):
        for folder, suffix in (("JPEGImages", "jpg"), ("Annotations", "xml")):
            shutil.copy(next((data / folder).glob(f"{train[0]}.*")), copy / folder / f"new{number}.{suffix}")
    for config in (["yolov8_n_visdrone"], []):
        found = tmp_path / f"found{len(config)}"
        flags = ["--data", copy, "--submission", found, "--work-dir", run / "test"]
        assert cli("test", *config, run / "last.pth", *flags) == 0
        scored = {path.stem for path in found.iterdir()}
        assert set(val) < scored and scored.isdisjoint(train)


def test_nothing_is_written_into_the_data_folder_by_default(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(formats.voc(tmp_path, dict(all=5)))
    assert cli("train", "yolov8_n_visdrone", "--data", ".") == cli("data", "check", ".") == 1
    assert capsys.readouterr().err.count("would write into the data folder") == 2
    assert not (tmp_path / "work_dirs").exists()


def test_check_counts_and_names_each_problem(tmp_path, capsys):
    data = formats.yolo(tmp_path / "data", dict(train=3, val=2))
    # At 400 px these are 8 px, 4 px around a P2 point but no P3 point, and 2 px between points.
    label = write(
        data / "labels/val/val01.txt",
        "0 .11 .22 .02 .04\n1 .105 .21 .009 .018\n1 .08 .16 .005 .01\n1 .5 .5 0 .1\n7\n",
    )
    assert cli("data", "check", data, "--json", "--size", 400, "--out", tmp_path / "out") == 1
    report = json.loads(capsys.readouterr().out)
    assert (report["images"], report["objects"], report["classes"]) == (5, 15, {"boat": 9, "no": 6})
    assert report["too_small"] == pytest.approx({"with_p2": 1 / 15, "without_p2": 2 / 15})
    assert [(p["file"], p["row"], p["error"]) for p in report["problems"]] == [
        (str(label), 5, True),
        (str(label), 4, False),
    ]
    assert cv2.imread(str(tmp_path / "out/object_sizes.png")).std() > 10


def test_check_on_real_visdrone(shared, capsys):
    assert cli("data", "check", shared / "VisDrone/VisDrone2019-DET-val", "--json") == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["images"], report["objects"], report["classes"]["car"]) == (100, 7587, 2827)


def test_show_draws_each_box_in_its_place(tmp_path):
    data = formats.coco(tmp_path / "data", dict(train=3, val=1))
    assert cli("data", "show", data, "--out", tmp_path / "out", "--count", 2, "--size", 160) == 0
    assert len(list((tmp_path / "out/augmented").iterdir())) == 2
    picture = cv2.imread(str(tmp_path / "out/labels/00_train00.jpg"))  # enlarged six times
    assert picture[240, 59, 2] > 170 and abs(int(picture[240, 120, 2]) - 90) < 5


def test_a_submission_scores_as_the_test_did(trained, scenes, tmp_path, capsys):
    test = ["test", "ptcdet_n_demo", trained, "--work-dir", tmp_path, *TINY_FLAGS]
    assert cli(*test, "--submission", tmp_path / "results") == 0
    capsys.readouterr()
    assert cli("score", scenes / "val", tmp_path / "results", "--protocol", "visdrone", "--json") == 0
    expected = json.loads((trained.parent / "scores.json").read_text())["visdrone/AP50"]
    assert json.loads(capsys.readouterr().out)["AP50"] == pytest.approx(expected, abs=2e-3)

    shutil.copytree(scenes / "val/images", tmp_path / "data/VisDrone2019-DET-test-challenge/images")
    challenge = [
        *test,
        "model.test_cfg.score_thr=0.9999",
        "--data",
        tmp_path / "data",
        "--split",
        "test-challenge",
    ]
    assert cli(*challenge) == 1 and "has no labels to score" in capsys.readouterr().err
    assert cli(*challenge, "--submission", tmp_path / "up.zip") == 0
    with zipfile.ZipFile(tmp_path / "up.zip") as archive:
        assert [archive.read(f"synthetic_val_{i:04d}.txt") for i in range(5)] == [b"0,0,1,1,0,0,-1,-1\n"] * 5
