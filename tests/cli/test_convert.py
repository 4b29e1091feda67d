"""What `data convert --to yolo` writes, read by Ultralytics itself."""

import json
from importlib.util import find_spec

import numpy as np
import pytest

import formats
from aerodet.analysis.data_check import check
from aerodet.datasets.layout import discover
from helpers import cli, python, write

# In a process of its own, since importing it patches Pillow and OpenCV.
READ_WITH_ULTRALYTICS = """
import json, pathlib
from ultralytics.data import utils
from ultralytics.data.dataset import YOLODataset
utils.check_font = lambda font: None  # it would download one
found = {}
for path in pathlib.Path("out").absolute().glob("*/data.yaml"):
    data = utils.check_det_dataset(str(path), autodownload=False)
    found[path.parent.name] = {
        split: [
            [[data["names"][int(label)], *box] for (label,), box in zip(image["cls"], image["bboxes"].tolist())]
            for image in YOLODataset(data[split], data=data, augment=False).labels
        ]
        for split in ("train", "val", "test") if data.get(split)
    }
pathlib.Path("found.json").write_text(json.dumps(found))
"""
SPLITS = {  # the images of each split, before and after
    "both": (dict(train=3, val=2), dict(train=3, val=2)),
    "none": (dict(all=10), dict(train=8, val=2)),
    "no val": (dict(trainval=5, test=2), dict(train=4, val=1, test=2)),
    "only val": (dict(val=3), dict(val=3)),
}


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    if not find_spec("ultralytics"):
        pytest.skip("needs ultralytics to read the files")
    root = tmp_path_factory.mktemp("convert")
    for name, (splits, _) in SPLITS.items():
        formats.voc(root / "in" / name, splits)
    for split in ("train", "val"):
        names = [f"images/{name}" for name in formats.names(split, 2)]
        content = formats.coco_file(names, objects=[("no", 180, -10, 40, 30)])
        write(root / f"in/odd/{split}.json", json.dumps(content | dict(annotations=content["annotations"][:1])))
        for name in names:
            formats.write_picture(root / f"in/odd/{name}.jpg")
    for data in (root / "in").iterdir():
        assert cli("data", "convert", data, "--to", "yolo", "--out", root / "out" / data.name) == 0
        assert not check(discover(root / "out" / data.name), 640).problems
    python(READ_WITH_ULTRALYTICS, cwd=root, env={"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": str(root)})
    return json.loads((root / "found.json").read_text())


@pytest.mark.parametrize("name", SPLITS)
def test_ultralytics_reads_every_split(converted, name):
    assert {split: len(images) for split, images in converted[name].items()} == SPLITS[name][1]
    for rows in (rows for images in converted[name].values() for rows in images):
        assert [row[0] for row in rows] == ["boat", "no", "boat"] and np.allclose(
            rows[1][1:], [0.55, 0.55, 0.1, 0.1]
        )


def test_background_images_edge_boxes_and_an_inner_images_folder(converted):
    (row,), background = converted["odd"]["val"]
    assert row[0] == "no" and np.allclose(row[1:], [0.95, 0.1, 0.1, 0.2]) and background == []


def test_only_its_own_output_is_replaced(tmp_path, capsys):
    first, second = formats.voc(tmp_path / "a", dict(train=2, val=1)), formats.voc(tmp_path / "b", dict(all=1))
    notes, to = write(tmp_path / "out/notes.txt", "mine"), ["--to", "coco", "--out", tmp_path / "out"]
    assert [cli("data", "convert", data, *to) for data in (first, first, second)] == [0, 0, 1]
    assert "--overwrite" in capsys.readouterr().err
    assert cli("data", "convert", second, *to, "--overwrite") == 0
    assert [path.name for path in (tmp_path / "out").rglob("*.jpg")] == [
        "all00.jpg"
    ] and notes.read_text() == "mine"
    assert cli("data", "convert", first, "--to", "coco", "--out", first / "JPEGImages/new") == 1
    plot = write(tmp_path / "plots/object_sizes.png", "mine")
    assert cli("data", "check", first, "--out", plot.parent, "--overwrite") == 1 and plot.read_text() == "mine"
