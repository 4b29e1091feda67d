"""Folders as labelling tools save them. Each holds images of 200 × 100 with one car at 50, 30, 90, 50."""

import json
import math

import numpy as np
import pytest

import formats
from aerodet import AerodetError
from aerodet.analysis.data_check import check
from aerodet.datasets.convert import convert
from aerodet.datasets.formats.coco import read as read_coco
from aerodet.datasets.formats.shapes import around_turned
from aerodet.datasets.layout import discover
from aerodet.datasets.record_images import read_record_image
from aerodet.datasets.records import Kind
from aerodet.files import write_text
from aerodet.media.images import read_image, write_image
from aerodet.outputs import Job, claim_folder
from helpers import write

CAR = [("car", 50, 30, 90, 50)]
ROW, NAMES, PICTURE = "1 .35 .4 .2 .2\n", "bus\ncar\n", None


def lay_out(root, files):
    for name, content in files.items():
        if content is PICTURE:
            formats.write_picture(root / name)
        else:
            write(root / name, content if isinstance(content, str) else json.dumps(content))
    return root


def coco(*files, key="annotations", name="file_name", categories=None, image=None, **annotation):
    entry = dict(category_id=1, bbox=[50, 30, 40, 20]) | annotation
    return {
        "images": [{"id": index, name: file, **(image or {})} for index, file in enumerate(files)],
        "categories": categories or [dict(id=1, name="car")],
        key: [dict(entry, id=index, image_id=index) for index in range(len(files))],
    }


def voc(shape, name="car"):
    return f"<annotation><object><name>{name}</name>{shape}</object></annotation>"


def tags(outer, **values):
    return f"<{outer}>{''.join(f'<{tag}>{value}</{tag}>' for tag, value in values.items())}</{outer}>"


def labelme(*shapes):
    shapes = shapes or [dict(shape_type="rectangle", points=[[90, 50], [50, 30]])]
    return dict(version="5", shapes=[dict(label="car") | shape for shape in shapes], imagePath="..\\x.jpg")


def beside(stem, content=ROW, suffix="txt"):
    return {f"{stem}.jpg": PICTURE, f"{stem}.{suffix}": content}


def apart(pattern, content=ROW, suffix="txt"):
    return {pattern.format("images") + ".jpg": PICTURE, f"{pattern.format('labels')}.{suffix}": content}


def objects(split, record):
    return [(split.classes[label], *box.round(4)) for box, label in zip(*record.targets())]


UPRIGHT = tags("bndbox", xmin=50, ymin=30, xmax=90, ymax=50)
ONE, TWO = dict(all=1), dict(train=1, val=1)
LAYOUTS = {
    "yolo labelImg": ({**beside("a"), "classes.txt": "\ufeffbus\r\n\r\ncar \r\n", "README.txt": "Hello"}, ONE),
    "yolo labelImg, saved elsewhere": (
        {"photos/a.jpg": PICTURE, "labels/a.txt": ROW, "labels/classes.txt": NAMES},
        ONE,
    ),
    "yolo in annotations": ({"images/a.jpg": PICTURE, "annotations/a.txt": ROW, "classes.txt": NAMES}, ONE),
    "yolo numbered per flight": (
        {
            **beside("north/a"),
            "north/classes.txt": NAMES,
            **beside("south/a", "0" + ROW[1:]),
            "south/classes.txt": "car\nbus",
        },
        dict(all=2),
    ),
    "yolo Label Studio": ({**apart("{}/a"), "classes.txt": "0 bus\n1 car"}, ONE),
    "yolo split folders": ({**apart("{}/train/a"), **apart("{}/val/b"), "classes.txt": NAMES}, TWO),
    "yolo Roboflow's Darknet": (
        {**beside("train/a"), **beside("valid/b"), "train/_darknet.labels": NAMES, "valid/_darknet.labels": NAMES},
        TWO,
    ),
    "yolo CVAT": ({**beside("obj_train_data/a"), **beside("obj_Validation_data/b"), "obj.names": NAMES}, TWO),
    "yolo Darknet": (
        {
            **beside("obj/a"),
            **beside("obj/b"),
            "cars.names": NAMES,
            "train.txt": "data/obj/a.jpg",
            "test.txt": "C:\\darknet\\data\\obj\\B.JPG",
            "cars.data": "classes = 2\ntrain = data/train.txt\nvalid = data/test.txt\nnames = data/cars.names",
        },
        TWO,
    ),
    "yolo lists alone": (
        {
            "JPEGImages/a.jpg": PICTURE,
            "JPEGImages/b.jpg": PICTURE,
            "labels/a.txt": ROW,
            "labels/b.txt": ROW,
            "obj.names": NAMES,
            "train.txt": "/content/obj/a.jpg",
            "valid.txt": "/content/obj/b.jpg",
        },
        TWO,
    ),
    "yolo foreign YAML": (
        {
            **apart("train/{}/a"),
            **apart("valid/{}/b"),
            "data.yaml": "train: /content/set/train/images\nval: D:\\set\\valid\\images\nnames: [bus, car]",
        },
        TWO,
    ),
    "yolo YAML of names": ({**apart("{}/a"), "data.yml": "names: [bus, car]", "model.yaml": "nc: 80"}, ONE),
    "yolo nc and a list": (
        {**apart("{}/a"), "data.yaml": "train: images\nnc: 2", "classes.txt": NAMES},
        dict(train=1),
    ),
    "yolo scored": ({**beside("a", "1 .35 .4 .2 .2 .83"), "classes.txt": NAMES}, ONE),
    "yolo tracked": ({**beside("a", "1 .35 .4 .2 .2 12"), "classes.txt": NAMES}, ONE),
    "yolo triangle": ({**beside("a", "1 .25 .3 .45 .4 .3 .5"), "classes.txt": NAMES}, ONE),
    "yolo oriented": ({**beside("a", "1 .25 .4 .35 .3 .45 .4 .35 .5"), "classes.txt": NAMES}, ONE),
    "yolo oriented and scored": ({**beside("a", "1 .25 .4 .35 .3 .45 .4 .35 .5 .9"), "classes.txt": NAMES}, ONE),
    "yolo keypoints": (
        {
            **apart("{}/a", ROW.strip() + " .9 .9 2"),
            "a.yaml": "train: images\nkpt_shape: [1, 3]\nnames: [bus, car]",
        },
        dict(train=1),
    ),
    "coco HIT-UAV": (
        {"train/a.jpg": PICTURE, "annotations/train.json": coco("a.jpg", key="annotation", name="filename")},
        dict(train=1),
    ),
    "coco radians": ({"a.jpg": PICTURE, "x.json": coco("a.jpg", bbox=[70, 40, 20, 40, math.pi / 2])}, ONE),
    "coco degrees": ({"a.jpg": PICTURE, "x.json": coco("a.jpg", bbox=[70, 40, 20, 40, -90])}, ONE),
    "coco CVAT": (
        {"a.jpg": PICTURE, "x.json": coco("a.jpg", bbox=[60, 20, 20, 40], attributes=dict(rotation=270))},
        ONE,
    ),
    "coco polygon": (
        {"a.jpg": PICTURE, "x.json": coco("a.jpg", bbox=[], segmentation=[[50, 30, 90, 40, 60, 50]])},
        ONE,
    ),
    "coco foreign paths": (
        {
            "images/a.jpg": PICTURE,
            "images/b c.jpg": PICTURE,
            "images/D.JPG": PICTURE,
            "result.json": coco(
                "..\\..\\upload\\4\\a.jpg", "/data/local-files/?d=set/b%20c.jpg", "https://example.com/d.jpg?key=1"
            ),
        },
        dict(all=3),
    ),
    "coco foreign folders": (
        {"images/x/a.jpg": PICTURE, "images/y/a.jpg": PICTURE, "x.json": coco("C:/set/x/a.jpg", "C:/set/y/a.jpg")},
        dict(all=2),
    ),
    "voc roLabelImg": (
        beside("a", voc(tags("robndbox", cx=70, cy=40, w=20, h=40, angle=math.pi / 2)), "xml"),
        ONE,
    ),
    "voc CVAT": (
        beside(
            "a",
            voc(
                tags("bndbox", xmin=60, ymin=20, xmax=80, ymax=60)
                + tags("attributes", attribute="<name>rotation</name><value>90.0</value>")
            ),
            "xml",
        ),
        ONE,
    ),
    "voc polygon": (beside("a", voc(tags("polygon", x1=50, y1=30, x2=90, y2=40, x3=60, y3=50)), "xml"), ONE),
    "voc split folders": (
        {**apart("{}/train/a", voc(UPRIGHT), "xml"), **apart("{}/val/b", voc(UPRIGHT), "xml")},
        TWO,
    ),
    "voc list names": (
        {
            **apart("{}/a", voc(UPRIGHT), "xml"),
            **apart("{}/b", voc(UPRIGHT, "\u200bcar\u00a0"), "xml"),
            "ImageSets/Main/Training.txt": "a",
            "ImageSets/Main/val_list.txt": "b",
            "ImageSets/Main/car_test.txt": "a 1",
        },
        TWO,
    ),
    "labelme": (beside("a", labelme(), "json"), ONE),
    "labelme split folders": (
        {**beside("train/a", labelme(), "json"), **apart("val/{}/b", labelme(), "json")},
        TWO,
    ),
    "labelme parts of an object": (
        beside(
            "a",
            labelme(
                dict(points=[[50, 30], [60, 30], [55, 40]], group_id=0),
                dict(points=[[80, 40], [90, 40], [85, 50]], group_id=0),
            ),
            "json",
        ),
        ONE,
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_tools_folder_is_read_as_it_is(tmp_path, monkeypatch, name):
    files, sizes = LAYOUTS[name]
    monkeypatch.chdir(lay_out(tmp_path / "set", files))
    for path in (tmp_path / "set", "."):
        report = check(discover(path), 640)
        assert (report.layout.format, report.problems) == (name.split()[0], [])
        assert {name: len(split.records) for name, split in report.splits.items()} == sizes
        assert all(objects(split, record) == CAR for split in report.splits.values() for record in split.records)


def test_a_turned_box_becomes_the_box_around_its_corners():
    for x, y, w, h, angle in np.random.default_rng(0).uniform(0.1, 50, (100, 5)):
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        corners = np.array([[-w, -h], [w, -h], [w, h], [-w, h]]) / 2 @ turn + [x, y]
        assert np.allclose(around_turned(x, y, w, h, angle), [*corners.min(0), *np.ptp(corners, axis=0)])


def test_labelme_shapes(tmp_path):
    shapes = [
        dict(shape_type="circle", points=[[50, 50], [53, 54]]),
        dict(shape_type="point", points=[[1, 1]]),
        dict(shape_type="rectangle", points=[[1, "x"]]),
        dict(label="__ignore__", points=[[0, 0], [9, 0], [9, 9]]),
    ]
    split = discover(lay_out(tmp_path, beside("a", labelme(*shapes), "json"))).readers["all"]()
    assert objects(split, split.records[0]) == [("car", 45, 45, 55, 55)] and split.classes == ("car",)
    assert split.records[0].kinds.tolist() == [Kind.OBJECT, Kind.REGION]
    assert [(problem.row, problem.error) for problem in split.problems] == [(2, False), (3, True)]


@pytest.mark.parametrize(("category", "classes"), [(1, ("car", "bus")), (0, ("project", "car", "bus"))])
def test_only_an_empty_parent_category_is_dropped(tmp_path, category, classes):
    categories = [
        dict(id=0, name="project", supercategory="none"),
        dict(id=1, name="car", supercategory="project"),
        dict(id=2, name="bus", supercategory="bus"),
    ]
    lay_out(tmp_path, {"a.jpg": PICTURE, "x.json": coco("a.jpg", categories=categories, category_id=category)})
    assert read_coco(tmp_path / "x.json").classes == classes


def test_a_foreign_path_never_takes_another_image(tmp_path):
    lay_out(
        tmp_path,
        {"train/a.jpg": PICTURE, "val.json": coco("/set/val/a.jpg"), "x.json": coco("x/a.jpg", "y/a.jpg")},
    )
    for name, cause in (("val.json", "cannot find its images"), ("x.json", "would both be the image")):
        with pytest.raises(AerodetError, match=cause):
            next(iter(discover(tmp_path / name).readers.values()))()


def test_tinyperson_is_read_with_its_dense_images(tmp_path):
    files = {
        "train/a.jpg": PICTURE,
        "train/dense/b.jpg": PICTURE,
        "annotations/tiny_set_train.json": coco("a.jpg"),
        "annotations/tiny_set_train_with_dense.json": coco("a.jpg", "dense/b.jpg"),
    }
    assert [r.name for r in discover(lay_out(tmp_path, files)).readers["train"]().records] == ["a", "dense/b"]


def test_a_corner_is_a_window_that_the_boxes_count_from(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(100, 200, 3), dtype=np.uint8)
    write_image(tmp_path / "data/a.png", pixels)
    content = coco("a.png", "a.png", image=dict(width=120, height=60, corner=[0, 0, 120, 60]))
    content["images"][1]["corner"] = [80, 40, 200, 100]
    split = discover(lay_out(tmp_path / "data", {"x.json": content})).readers["all"]()
    second = split.records[1]
    assert (second.name, objects(split, second), split.problems) == ("a_80_40", CAR, [])
    assert np.array_equal(read_record_image(second), pixels[40:, 80:])

    convert({"all": split}, "coco", tmp_path / "out")
    again = discover(tmp_path / "out").readers["all"]()
    assert objects(again, again.records[1]) == CAR
    assert np.array_equal(read_image(again.records[1].path), pixels[40:, 80:])


def test_visdrone_named_splits_win_over_a_loose_one(tmp_path):
    for folder in ("VisDrone2019-DET-train", "VisDrone2019-DET-val", "."):
        name = folder[-3:].replace(".", "loose")
        lay_out(tmp_path / folder, {f"images/{name}.jpg": PICTURE, f"annotations/{name}.txt": "5,5,9,9,1,4,0,0"})
    report = check(discover(tmp_path), 640)
    assert list(report.splits) == ["train", "val"]
    assert [(p.file.name, p.error) for p in report.problems] == [("images", False), ("loose.jpg", False)]


@pytest.mark.parametrize("make", [formats.coco, formats.voc, formats.yolo, formats.widerperson])
def test_no_image_drops_out_unreported(tmp_path, make):
    folder = discover(make(tmp_path, dict(train=2, val=1))).readers["val"]().records[0].path.parent
    added = {formats.write_picture(folder / "new.jpg"), formats.write_picture(tmp_path / "more/b.png")}
    added.add(write(folder / "phone.HEIC", "pixels"))
    assert {problem.file for problem in check(discover(tmp_path), 640).problems} == added


def test_images_that_two_splits_share_are_errors(tmp_path):
    formats.yolo(tmp_path, dict(train=2))
    write(tmp_path / "data.yaml", "train: images/train\nval: images/train\nnames: [boat, no]")
    assert [(p.error, "shared" in p.cause) for p in check(discover(tmp_path), 640).problems] == [(True, True)] * 2


def test_a_split_that_is_absent_is_a_note_but_a_mistyped_one_an_error(tmp_path):
    formats.yolo(tmp_path, dict(train=1, val=1), "{split}/{kind}")
    write(tmp_path / "data.yaml", "train: train/images\nval: vall/images\ntest: test/images\nnames: [boat, no]")
    problems = check(discover(tmp_path), 640).problems
    assert [(p.file.name, p.error) for p in problems] == [("data.yaml", False), ("images", True)]


def test_pictures_and_results_that_aerodet_wrote_are_not_data(tmp_path):
    lay_out(tmp_path, {**beside("a"), "classes.txt": NAMES})
    with claim_folder(tmp_path / "found", Job("detect")):
        write_image(tmp_path / "found/pictures/a.jpg", np.zeros((9, 9, 3), np.uint8))
        write_text(tmp_path / "found/results/a.txt", ROW)
    report = check(discover(tmp_path), 640)
    assert ([r.name for r in report.splits["all"].records], report.problems) == (["a"], [])


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(40))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (apart("{}/a"), "Seen: 1 image, 1 .txt file. YOLO's .txt labels need their class names, in a classes.txt"),
        ({"a.jpg": PICTURE, "b.jpg": PICTURE}, "Seen: 2 images. Label files .* are missing"),
        ({"a.xml": voc(UPRIGHT)}, "Seen: 0 images, 1 .xml file. The images are missing"),
        ({"set.zip": ""}, "Unpack the archive"),
        (
            {**apart("x/{}/a", voc(UPRIGHT), "xml"), **apart("y/{}/a", labelme(), "json")},
            r"x \(voc\), y \(labelme\)",
        ),
        ({"data.yaml": BOMB + "train: *a40\nnames: [car]"}, "aliases expand"),
        ({"data.yaml": "names: &self [*self]"}, "YAML"),
        ({"data.yaml": "names: " + "[" * 2000}, "cannot read the YAML"),
        ({"data.yaml": "train: images\nnc: 999999999"}, "from 1 to 50,000"),
    ],
)
def test_a_refusal_says_why(tmp_path, files, message):
    with pytest.raises(AerodetError, match=message):
        discover(lay_out(tmp_path, files))


@pytest.mark.parametrize("link", ["loop", "images/train/loop"])
def test_a_symlink_loop_is_refused(tmp_path, link):
    if "images" in link:
        formats.yolo(tmp_path, dict(train=1))
    (tmp_path / link).symlink_to(tmp_path)
    with pytest.raises(AerodetError, match="loop"):
        discover(tmp_path).readers["train"]()


def test_hit_uav_gives_the_same_boxes_in_each_layout(shared):
    found = {}
    for name in ("normal_json", "normal_xml", "rotate_xml"):
        report = check(discover(shared / "HIT-UAV-sample" / name), 640)
        records = sorted((r for split in report.splits.values() for r in split.records), key=lambda r: r.name)
        found[name] = np.concatenate([record.corners() for record in records])
        assert (len(records), len(found[name]), report.problems) == (9, 109, [])
    assert np.array_equal(found["normal_json"], found["normal_xml"])
    assert np.abs(found["rotate_xml"] - found["normal_xml"]).max() <= 1  # the upright ones are whole numbers
