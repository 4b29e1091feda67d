import json
import shutil
from functools import partial

import numpy as np
import pytest
from PIL import Image

import formats
from aerodet import AerodetError
from aerodet.datasets.convert import convert
from aerodet.datasets.formats import coco
from aerodet.datasets.layout import discover
from aerodet.datasets.records import Kind
from aerodet.datasets.splits import read_split
from formats import OBJECTS
from helpers import write, write_picture

LAYOUTS = {
    "coco": formats.coco,
    "coco roboflow": partial(formats.coco, label="{}/_annotations.coco.json", folder="{}"),
    "coco aitod": partial(formats.coco, label="annotations/aitod_{}.json", folder="images/{}"),
    "voc": formats.voc,
    "voc unpacked": lambda root, splits: formats.voc(root / "VOCdevkit/VOC2028", splits),
    "yolo": formats.yolo,
    "yolo roboflow": partial(formats.yolo, folder="{split}/{kind}", prefix="../"),
}


def objects(split, index=0):
    record = split.records[index]
    return [(split.classes[label], *box) for label, box in zip(record.labels, record.boxes.round(4).tolist())]


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_objects(tmp_path, name):
    LAYOUTS[name](tmp_path, dict(train=3, val=2))
    layout = discover(tmp_path)
    assert (layout.format, sorted(layout.splits)) == (name.split()[0], ["train", "val"])
    for split, count in dict(train=3, val=2).items():
        read = read_split(layout, split).with_classes(["boat", "no"])
        assert [(r.name, r.width, r.height) for r in read.records] == [
            (n, 200, 100) for n in formats.names(split, count)
        ]
        assert objects(read, -1) == OBJECTS and not read.problems and read.records[0].path.is_file()


def test_one_split_can_be_named(tmp_path):
    formats.yolo(tmp_path / "a", dict(train=3, val=2))
    formats.coco(tmp_path / "b", dict(train=3, val=2))
    for path in ("a/images/val", "b/annotations/instances_val2017.json"):
        layout = discover(tmp_path / path)
        assert layout.splits == ["val"] and len(read_split(layout, "val").records) == 2


def test_an_ambiguous_folder_gets_a_message(tmp_path):
    formats.yolo(formats.coco(tmp_path, dict(train=1, val=1)), dict(train=2, val=1))
    with pytest.raises(AerodetError, match="holds coco and yolo labels; choose with --format"):
        discover(tmp_path)
    assert len(read_split(discover(tmp_path, "yolo"), "train").records) == 2
    shutil.copy(tmp_path / "annotations/instances_val2017.json", tmp_path / "annotations/val_v2.json")
    with pytest.raises(AerodetError, match="could both label the val split"):
        read_split(discover(tmp_path, "coco"), "val")


def test_seeded_splits_are_disjoint_repeatable_and_sized_as_in_the_paper(tmp_path):
    layout = discover(formats.voc(tmp_path, dict(all=29)))

    def parts(seed):
        return [
            {r.name for r in read_split(layout, name, (8, 1, 1), seed).records}
            for name in ("train", "val", "test")
        ]

    assert [len(part) for part in parts(0)] == [23, 2, 4] and len(set.union(*parts(0))) == 29
    assert parts(0) == parts(0) != parts(1)
    assert [len(read_split(layout, name).records) for name in ("train", "val")] == [23, 6]


def test_without_a_val_split_the_test_split_is_left_alone(tmp_path):
    layout = discover(formats.coco(tmp_path, dict(train=5, test=3)))
    assert [record.name[:5] for record in read_split(layout, "val").records] == ["train"]


def test_voc_as_found_in_the_wild(tmp_path):
    formats.voc(tmp_path, dict(all=7))
    write(tmp_path / "ImageSets/Main/val.txt", "\n")
    files = [tmp_path / f"Annotations/all{index:02d}.xml" for index in range(7)]
    part = (
        "<part><name>hand</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>"
    )
    write(files[0], "\ufeff" + formats.voc_file(size=(0, 0), extra=part).replace("\n", "\r\n"))
    Image.new("RGBA", (200, 100)).save(tmp_path / "JPEGImages/all00.jpg", "PNG")
    write(files[1], formats.voc_file([("boat", 190, 90, 30, 30), ("boat", 50, 50, -5, 10)]))
    write(files[2], formats.voc_file([]))
    write(files[3], formats.voc_file([("headdddddaaddwddd", 1, 1, 9, 9), ("no", 20, 20, 9, 9)]))
    write(files[4], formats.voc_file(extra="<Difficult>1</Difficult>"))
    write(files[5], formats.voc_file()[:90])
    write(files[6], formats.voc_file([("boat", 1, 1, 9, 9)]).replace("<xmin>1", "<xmin>1,5"))
    split = discover(tmp_path).readers["all"]().with_classes(["boat", "no"])
    assert objects(split) == OBJECTS and objects(split, 3) == [("no", 20, 20, 9, 9)]
    assert [len(record.targets()[1]) for record in split.records] == [3, 1, 0, 1, 0, 0, 0]
    assert split.records[1].targets()[0].tolist() == [[190, 90, 200, 100]]
    assert [(p.file.stem, p.row, p.error, p.cause[:18]) for p in split.problems] == [
        ("val", None, False, "empty split list, "),
        ("all01", 2, False, "box with zero or n"),
        ("all01", 1, False, "box reaches past t"),
        ("all05", None, True, "cannot read the XM"),
        ("all06", 1, True, "an <object> needs "),
        ("all03", None, False, "'headdddddaaddwddd"),
    ]


def test_tinyperson_flags_ids_and_file_names(tmp_path):
    content = formats.coco_file(
        ["labeled_images/bb_V1@2"], first_id=0, objects=[("no", 1.5 * i, 2, 9, 9) for i in range(5)]
    )
    for entry, flag in zip(content["annotations"], ("in_dense_image", "ignore", "uncertain", "logo", "iscrowd")):
        entry |= {"iscrowd": "0", "ignore": False, flag: True}
    write(tmp_path / "annotations/tiny_set_train.json", "\ufeff" + json.dumps(content))
    write_picture(tmp_path / "train/labeled_images/bb_V1@2.jpg")
    (record,) = discover(tmp_path).readers["train"]().records
    assert record.kinds.tolist() == [Kind.OBJECT, Kind.UNSURE, Kind.UNSURE, Kind.FLAWED, Kind.CROWD]
    assert record.name == "labeled_images/bb_V1@2" and record.boxes[1].tolist() == [1.5, 2, 9, 9]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (dict(id=1), "annotation id 1 is repeated"),
        (dict(image_id=9), "no image has the id 9"),
        (dict(category_id=9), "no category has the id 9"),
        (dict(bbox=[1, 2, 3]), "bbox of four numbers"),
        (dict(bbox=[1, 2, 3, 1e12]), "beyond 1e9"),
    ],
)
def test_bad_coco_annotations_are_errors(tmp_path, change, cause):
    content = formats.coco_file(["a"])
    content["annotations"][2] |= change
    (problem,) = coco.read(write(tmp_path / "a.json", json.dumps(content))).problems
    assert problem.error and problem.row == 3 and cause in problem.cause


def test_repeated_image_ids_are_refused_and_empty_images_kept(tmp_path):
    content = formats.coco_file(["a", "../../b"], objects=[])
    assert [r.name for r in coco.read(write(tmp_path / "a.json", json.dumps(content))).records] == ["a", "b"]
    content["images"][1]["id"] = 1
    with pytest.raises(AerodetError, match="id 1 is repeated in 'images'"):
        coco.read(write(tmp_path / "a.json", json.dumps(content)))


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("2 .5 .5 .1 .1", "from 0 to 1"),
        ("0 50 50 10 10", "not pixels"),
        ("0 .1 .1 .2", "4 values"),
        ("0 .5 .5 .1 .1 1.57", "must be a score"),
        ("0 .5 .5 .1 .1 .4 .4 2 .6 .6 2", "kpt_shape"),
        ("0 10 10 50 10 50 50", "not pixels"),
    ],
)
def test_bad_yolo_rows_are_errors(tmp_path, row, cause):
    write(formats.yolo(tmp_path, dict(train=1, val=1)) / "labels/val/val00.txt", f"0 .5 .5 .1 .1\n{row}")
    (problem,) = read_split(discover(tmp_path), "val").problems
    assert problem.error and problem.row == 2 and cause in problem.cause


def test_yolo_image_lists(tmp_path):
    formats.yolo(tmp_path, dict(a=2, b=1))
    write(tmp_path / "list.txt", "./images/a/a01.jpg\r\nimages\\b\\b00.jpg\r\n")
    write(
        tmp_path / "data.yaml",
        "train: list.txt\nval: [images/a, images/b]\nnc: 2\nnames: [boat, no]\ndownload: 1/0",
    )
    train, val = (read_split(discover(tmp_path), name) for name in ("train", "val"))
    assert [r.name for r in train.records] == ["a/a01", "b/b00"] and len(val.records) == 3
    assert objects(train, 1) == objects(val, 2) == OBJECTS and not train.problems


def test_widerperson_merges_three_classes_and_ignores_two(tmp_path):
    layout = discover(formats.widerperson(tmp_path, dict(train=7, val=3, test=4)))
    record = read_split(layout, "val").records[0]
    assert record.kinds.tolist() == [Kind.OBJECT] * 3 + [Kind.REGION] * 2
    assert record.targets()[0].tolist() == [[20 * kind, 10, 20 * kind + 15, 60] for kind in (1, 2, 3)]
    assert not read_split(layout, "test").labelled
    assert [len(read_split(layout, name, (8, 1, 1)).records) for name in ("train", "val", "test")] == [8, 1, 1]


@pytest.mark.parametrize("target", ["coco", "yolo"])
def test_converting_keeps_every_object(tmp_path, target):
    layout = discover(formats.widerperson(tmp_path / "in", dict(train=2, val=1)))
    before = {name: read_split(layout, name) for name in layout.splits}
    left_out = convert(before, target, tmp_path / "out")
    after = read_split(discover(tmp_path / "out"), "train")
    assert after.classes == ("pedestrian",) and not after.problems
    for old, new in zip(before["train"].records, after.records, strict=True):
        assert np.allclose(old.boxes if target == "coco" else old.boxes[:3], new.boxes, atol=1e-4)
    assert left_out == ({} if target == "coco" else {Kind.REGION: 6})
    edited = write(next((tmp_path / "out/images/val").iterdir()), "edited")
    with pytest.raises(AerodetError, match="would be replaced"):
        convert(before, target, tmp_path / "out")
    assert edited.read_text() == "edited"
