import json
import zipfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from aerodet.datasets.formats.visdrone import CLASSES as VISDRONE
from aerodet.datasets.records import Split
from aerodet.errors import AerodetError
from aerodet.evaluation.results import read_results, read_results_as, write_submission
from aerodet.evaluation.tables import Detections
from aerodet.inference.sources import Frame
from aerodet.inference.writers import RESULT_WRITERS
from helpers import record, write

NAMES = ("a", "b.1", "sub/a", "007")


def split_of(classes, ids=None):
    records = [
        replace(record([], []), name=name, path=Path(f"/set/val/images/{name}.jpg"), id=ids and slot)
        for slot, name in enumerate(NAMES)
    ]
    return Split(Path("/set/val"), tuple(classes), records, category_ids=ids)


def names_in(detections, classes):
    return [[classes[label] for label in each.labels] for each in detections]


def save(format, out, classes, found, prefix=""):
    """Write `found` as `detect` or a submission does, and return the path to score."""
    if format.startswith("submission"):
        write_submission(out / format, split_of(classes).records, found, classes)
        return out / format
    with ExitStack() as stack:
        writer = stack.enter_context(RESULT_WRITERS[format](out, classes))
        for name, each in zip(NAMES, found):
            writer(Frame(Path(f"/card/{name}.jpg"), prefix + name, np.zeros((100, 200, 3))), each)
    return out


@pytest.mark.parametrize("format", [*RESULT_WRITERS, "submission", "submission.zip"])
@pytest.mark.parametrize("seed", range(6))
def test_every_format_comes_back_by_name_in_any_order_of_classes(format, seed, tmp_path):
    rng, pool = np.random.default_rng(seed), ["car", "bus", "van", "=行人", "a, b", "7"]
    ours, theirs = rng.permutation(pool)[:4].tolist(), rng.permutation(pool)[:5].tolist()
    found = [Detections(rng.uniform(1, 50, (9, 4)), rng.random(9), rng.integers(4, size=9)) for _ in NAMES]
    split = split_of(theirs, dict(enumerate(range(5), 1)) if seed % 2 else None)
    got, problems = read_results(save(format, tmp_path, ours, found, "val/images/" * (seed % 3 == 0)), split)
    for expected, each in zip(found, got, strict=True):
        kept = np.isin(np.array(ours)[expected.labels], theirs)
        assert np.array(theirs)[each.labels].tolist() == np.array(ours)[expected.labels[kept]].tolist()
        assert each.boxes == pytest.approx(expected.boxes[kept], abs=0.011)
        assert each.scores == pytest.approx(expected.scores[kept], abs=1e-6)
    assert len(problems) == len(set(ours) - set(theirs))


def test_a_submission_holds_only_what_the_server_takes(tmp_path):
    found = [Detections(np.ones((1, 4)), np.ones(1), np.zeros(1, int)), *[Detections.none()] * 3]
    folder, archive = (save(name, tmp_path, ["bus", "car"], found) for name in ("submission", "submission.zip"))
    expected = sorted(f"{name}.txt" for name in NAMES)
    assert sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.*")) == expected
    with zipfile.ZipFile(archive) as opened:
        assert sorted(opened.namelist()) == expected
        assert opened.read("a.txt") == b"1.00,1.00,1.00,1.00,1.000000,9,-1,-1\n"
    for path in (folder, archive):
        assert read_results(path, split_of(["car", "bus"]))[0][0].labels.tolist() == [1]


@pytest.mark.parametrize(
    ("classes", "numbers", "expected"),
    [
        (VISDRONE, [1, 4], ["pedestrian", "car"]),
        (sorted(VISDRONE), [1, 4], ["pedestrian", "car"]),
        (["car", "pedestrian"], [1, 4], ["pedestrian", "car"]),
        (["car", "pedestrian"], [1, 2], None),
        (["boat"], [1], ["boat"]),
        (["boat"], [1, 2], None),
        (["boat", "buoy"], [1, 2], None),
    ],
)
def test_bare_numbers_are_taken_only_where_they_have_one_meaning(classes, numbers, expected, tmp_path):
    write(tmp_path / "a.txt", "".join(f"1,2,3,4,0.5,{number},-1,-1\n" for number in numbers))
    if expected:
        assert names_in(read_results(tmp_path, split_of(classes))[0], classes)[0] == expected
    else:
        with pytest.raises(AerodetError, match="numbering is in doubt"):
            read_results(tmp_path, split_of(classes))


def test_a_coco_files_category_ids_hold_only_with_its_image_ids(tmp_path):
    split = split_of(["boat", "buoy"], {5: 0, 1: 1})

    def read(image, given=()):
        entry = dict(image_id=image, category_id=1, bbox=[1, 2, 3, 4], score=0.5)
        return read_results(write(tmp_path / "r.json", json.dumps([entry])), split, given)[0][1].labels.tolist()

    assert [read(1), read("b.1", ["boat", "buoy"]), read("b.1.jpg", ["0=boat", "buoy"])] == [[1], [0], [1]]
    with pytest.raises(AerodetError, match="numbering is in doubt"):
        read("b.1")


def test_another_tools_yolo_results_take_their_names_from_classes_txt(tmp_path):
    write(tmp_path / "a.txt", "0 0.5 0.5 0.1 0.2 0.9\n")
    write(tmp_path / "classes.txt", "\ufeffBuoy\r\nboat\r\n")
    found = read_results(tmp_path, split_of(["boat", "buoy"]))[0][0]
    assert found.labels.tolist() == [1] and found.boxes[0] == pytest.approx([90, 40, 20, 20])
    with pytest.raises(AerodetError, match="no class in common"):
        read_results(tmp_path, split_of(["car"]))
    with pytest.raises(AerodetError, match="--result-classes would have no effect"):
        read_results(tmp_path, split_of(["boat"]), ["boat"])


def test_a_bad_row_in_a_zip_file_is_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "r.zip", "w") as archive:
        archive.writestr("results/a.txt", "1,2,3,4,0.5,4,-1,-1\n1,2,-3,4,0.5,4,-1,-1\n")
    with pytest.raises(AerodetError, match=r"r\.zip/results/a\.txt, row 2: .* negative width"):
        read_results(tmp_path / "r.zip", split_of(VISDRONE))


def test_a_csv_file_that_a_spreadsheet_saved(tmp_path):
    text = "\ufeffFlight 3\r\n\r\nFile;Frame;Class;Score;x1;y1;x2;y2\r\n"
    text += "C:\\card\\b.1.JPG;;boat;0,5;1;2;4,5;6\r\n;;\r\n"
    found = read_results(write(tmp_path / "r.csv", text), split_of(["buoy", "boat"]))[0][1]
    assert [column.tolist() for column in found] == [[[1, 2, 3.5, 4]], [0.5], [1]]


def test_an_image_of_the_same_name_in_another_split_is_not_scored(tmp_path):
    for split, x in dict(train=1, val=2).items():
        write(tmp_path / split / "images/a.txt", f"{x},2,3,4,0.5,4,-1,-1\n")
    assert read_results(tmp_path, split_of(VISDRONE))[0][0].boxes[:, 0].tolist() == [2]
    (tmp_path / "val").rename(tmp_path / "test")
    with pytest.raises(AerodetError, match="could both be one image"):
        read_results(tmp_path, split_of(VISDRONE))


def test_results_are_renamed_whether_they_name_the_old_classes_or_the_new(tmp_path):
    write(tmp_path / "old/a.txt", "1,2,3,4,0.5,2,-1,-1\n1,2,3,4,0.5,4,-1,-1\n1,2,3,4,0.5,11,-1,-1\n")
    new = save("coco", tmp_path / "new", ["person"], [Detections(np.ones((1, 4)), np.ones(1), np.zeros(1, int))])
    labels = [
        read_results_as(path, split_of(VISDRONE), ["van", "person"], dict(people="person"))[0][0].labels.tolist()
        for path in (tmp_path / "old", new)
    ]
    assert labels == [[1, 2], [1]]
