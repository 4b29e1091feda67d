import shutil

import pytest

from aerodet.datasets.formats import visdrone
from aerodet.datasets.records import Kind
from helpers import write, write_picture

ROWS = "10,20,30,40,1,4,0,0\n5.5,6,7,8,1,1,0,1\n0,0,50,10,0,0,0,0\n"
SAVED_AS = {
    "clean": ROWS,
    "windows": "\ufeff" + ROWS.replace("\n", "\r\n"),
    "blank rows": "\n" + ROWS.replace("\n", "\n \n,,,,,,,\n"),
    "trailing commas": ROWS.replace("\n", ",\n"),
    "semicolons": ROWS.replace(",", ";"),
    "tabs": ROWS.replace(",", "\t"),
    "spaces": ROWS.replace(",", " "),
    "padded": ROWS.replace(",", " , "),
    "quoted": "".join(",".join(f'"{v}"' for v in row.split(",")) + "\n" for row in ROWS.split()),
    "title": "x,y,w,h,score,category,truncation,occlusion\n" + ROWS,
}


def read(folder, text):
    write_picture(folder / "images/a.jpg")
    write(folder / "annotations/a.txt", text)
    return visdrone.read(folder)


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_as_people_save_them(tmp_path, form):
    split = read(tmp_path, SAVED_AS[form])
    (record,) = split.records
    assert record.boxes.tolist() == [[10, 20, 30, 40], [5.5, 6, 7, 8], [0, 0, 50, 10]]
    assert (record.labels.tolist(), record.kinds.tolist()) == ([3, 0, -1], [Kind.OBJECT, Kind.OBJECT, Kind.REGION])
    assert not any(problem.error for problem in split.problems)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1,2,3", "has 3 values"),
        ("1,2,x,4,1,1,0,0", "'x' is not a number"),
        ("1,,3,4,1,1,0,0", "'' is not a number"),
        ("1,5;2;3;4;1;1;0;0", "'1,5' is not a number"),
        ("1,2,3,nan,1,1,0,0", "NaN"),
        ("1,2,3,4,1,12,0,0", "category"),
        ("1,2,3,4,1,1.5,0,0", "category"),
        ("words only", "not a number"),
    ],
)
def test_a_malformed_row_is_an_error_with_its_place(tmp_path, row, cause):
    (problem,) = read(tmp_path, f"{ROWS}\n{row}\n").problems
    assert problem.error and "a.txt, row 5: " in str(problem) and cause in problem.cause


def test_boxes_that_cannot_be_trained_on_are_counted_and_named(tmp_path):
    split = read(
        tmp_path, ROWS + "1,1,5,0,1,1,0,0\n10,20,30,40,1,4,0,0\n300,5,5,5,1,1,0,0\n190,90,20,20,1,2,0,0\n"
    )
    assert {p.row: p.cause.split(",")[0] for p in split.problems} == {
        4: "box with zero or negative width or height",
        5: "repeated box",
        6: "box outside the image",
        7: "box reaches past the image's edge",
    }
    assert split.records[0].targets()[0].tolist() == [[10, 20, 40, 60], [5.5, 6, 12.5, 14], [190, 90, 200, 100]]


def test_partial_copies(tmp_path):
    write_picture(tmp_path / "images/b.JPG")
    write(tmp_path / "annotations/c.txt", ROWS)
    write(tmp_path / "images/d.jpg", "not a picture")
    split = read(tmp_path, ROWS)
    assert [(r.name, len(r.labels)) for r in split.records] == [("a", 3), ("b", 0)]
    assert [(p.file.name, p.error) for p in split.problems] == [
        ("b.JPG", False),
        ("d.jpg", True),
        ("c.txt", False),
    ]


def test_classes_match_by_name(tmp_path):
    split = read(tmp_path, ROWS).with_classes(["bus", "car"])
    assert split.records[0].labels.tolist() == [1, -1]
    assert [problem.cause for problem in split.problems] == [
        "'pedestrian' is not among the chosen classes, left out"
    ]


def test_real_odd_files(shared, tmp_path):
    shutil.copytree(shared / "odd-annotations", tmp_path / "annotations")
    for label in (tmp_path / "annotations").iterdir():
        write_picture(tmp_path / "images" / f"{label.stem}.jpg", 2000, 1500)
    split = visdrone.read(tmp_path)
    dropped = sorted(p.file.name[:7] + p.cause[:8] for p in split.problems if "others" not in p.cause)
    assert dropped == ["0000137repeated", "0000293ignored ", "9999985box with"]
    others = [p for p in split.problems if p.file.name.startswith("0000059") and "others" in p.cause]
    assert len(split.records[0].labels) + len(others) == 914 and not any(p.error for p in split.problems)
