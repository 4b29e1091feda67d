import io
import json
import pickle
import weakref

import cv2
import numpy as np
import pytest
from PIL import Image

from aerodet import AerodetError, Detector, count_objects
from aerodet.media.drawing import palette
from helpers import cli, failure, write
from squares import squares_runtime, textured_ground, use_runtime

BOXES = [[40, 30, 60, 46], [200, 100, 216, 130]]


@pytest.fixture
def detector(monkeypatch):
    use_runtime(monkeypatch, squares_runtime())
    return Detector("m.pth")


@pytest.fixture
def image():
    ground = textured_ground(320, 192)
    ground[30:46, 40:60], ground[100:130, 200:216] = (0, 0, 255), (255, 0, 0)
    return ground


def test_every_kind_of_image_gives_the_same_boxes(detector, image):
    rgb, exif = Image.fromarray(image[..., ::-1]), Image.Exif()
    exif[0x0112] = 6
    rgb.rotate(90, expand=True).save(turned := io.BytesIO(), "PNG", exif=exif)
    png, tiff = (cv2.imencode(suffix, image)[1].tobytes() for suffix in (".png", ".tif"))
    sources = [rgb, rgb.convert("RGBA"), rgb.convert("P"), rgb.convert("CMYK"), Image.open(turned)]
    sources += [png, bytearray(png), memoryview(tiff), turned.getvalue()]
    for result in [*detector(sources), *map(detector, sources)]:
        assert result.boxes.tolist() == BOXES and result.names == ["red", "blue"] and result.size == (320, 192)


def test_a_16_bit_pil_image_is_stretched_as_its_array_is(detector, image):
    counts = image[..., 1].astype(np.uint16) * 9 + 7000
    as_pil = Image.fromarray(counts)
    assert np.array_equal(detector(as_pil).picture(), detector(counts).picture())


@pytest.mark.parametrize(
    ("source", "cause"),
    [(b"", "the 0 bytes: cannot decode"), (None, "not a NoneType"), ([7], "not a int"), ("a.mp4", "`stream`")],
)
def test_what_is_no_image_is_refused(detector, source, cause):
    with pytest.raises(AerodetError, match=cause):
        detector(source)


def test_the_threshold_is_the_calls_the_detectors_or_the_models(detector, image, monkeypatch, tmp_path, capsys):
    assert [len(detector(image, conf=conf)) for conf in (0.7, None, 0.95)] == [1, 2, 0] and detector.conf == 0.25
    with pytest.raises(AerodetError, match="from 0 to 1"):
        detector(image, conf=50)
    use_runtime(monkeypatch, squares_runtime(conf=0.7))
    stored = Detector("m.pth")
    assert [len(stored(image)), len(stored(image, conf=0.5)), len(Detector("m.pth", conf=0)(image))] == [1, 2, 2]
    cv2.imwrite(str(tmp_path / "a.png"), image)
    for command in (["detect"], ["prelabel", "--to", "yolo"]):
        assert cli(*command, "m.pth", tmp_path / "a.png", "--out", tmp_path / command[0]) == 0
        assert "above 0.7: the threshold that the model stores\n" in capsys.readouterr().out


def test_as_tested_keeps_the_second_class_of_an_object(detector, image):
    tested = Detector("m.pth", as_tested=True)
    assert tested(image).scores == pytest.approx([0.9, 0.6, 0.3]) and len(tested(image, conf=0.5)) == 2
    assert detector(image).scores == pytest.approx([0.9, 0.6])


def test_as_tested_gives_the_boxes_that_test_scores(trained, scenes, tmp_path):
    assert (
        cli("test", trained, "--data", scenes, "--submission", tmp_path / "s", "--work-dir", tmp_path / "w") == 0
    )
    assert (
        cli("detect", trained, scenes / "val/images", "--as-tested", "--no-pictures", "--out", tmp_path / "d") == 0
    )
    files = list((tmp_path / "s").glob("*.txt"))
    assert len(files) == 5
    for file in files:
        ours, theirs = (np.loadtxt(each, delimiter=",") for each in (tmp_path / "d/results" / file.name, file))
        assert len(ours) > 10 and ours == pytest.approx(theirs, abs=0.011)


def test_masks_json_and_supervision(detector, image):
    result = detector(image)
    for which in (result.scores < 0.7, 1, -1, [1], slice(1, None)):
        part = result[which]
        assert (len(part), part.boxes.tolist(), part.names, part.plan) == (1, BOXES[1:], ["blue"], result.plan)
    assert [each.names for each in result] == [["red"], ["blue"]] and result[[]].to_json() == "[]"
    assert json.loads(result.to_json())[1] == {"class": "blue", "score": 0.6, "box": BOXES[1]}
    assert count_objects([result, result[0]]) == dict(red=2, blue=1)
    converted = result.to_supervision()
    assert converted.xyxy.tolist() == BOXES and converted["class_name"].tolist() == ["red", "blue"]
    assert converted.class_id.tolist() == [0, 1] and len(result[[]].to_supervision()) == 0


def test_a_result_draws_its_image_but_keeps_no_pixels_alive(detector, image, tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), image)
    copy = image.copy()
    result, held = detector(copy), weakref.ref(copy)
    picture = result.picture()
    assert tuple(picture[4 * 115, 4 * 216, ::-1]) == palette(2)[1] and np.array_equal(copy, image)
    assert np.array_equal(pickle.loads(pickle.dumps(detector(tmp_path / "a.png"))).picture(), picture)
    assert pickle.loads(pickle.dumps(result)).boxes.tolist() == BOXES
    del copy
    assert held() is None and np.array_equal(result.picture(image), picture)
    with pytest.raises(AerodetError, match=r"result\.picture\(image\)"):
        result.picture()


def test_merged_classes_reach_detect_and_prelabel(trained, scenes, tmp_path):
    flags = [
        trained,
        scenes / "val/images",
        "--conf",
        0.01,
        "--merge",
        "vehicle=car,truck",
        "--classes",
        "vehicle",
    ]
    assert cli("detect", *flags, "--no-pictures", "--out", tmp_path / "d") == 0
    assert {line.split(",")[1] for line in (tmp_path / "d/counts.csv").read_text().split()} == {"class", "vehicle"}
    assert cli("prelabel", *flags, "--to", "yolo", "--out", tmp_path / "p") == 0
    assert (tmp_path / "p/classes.txt").read_text() == "vehicle\n"


@pytest.mark.parametrize("format", ["visdrone", "yolo", "coco", "csv"])
def test_score_reads_an_output_folder_with_counts_and_ids(trained, scenes, tmp_path, capsys, format):
    video = cv2.VideoWriter(str(tmp_path / "a.avi"), cv2.VideoWriter.fourcc(*"FFV1"), 10, (96, 64))
    for _ in range(3):
        video.write(cv2.imread(str(scenes / "val/images/synthetic_val_0000.jpg")))
    video.release()
    (tmp_path / "images").symlink_to(scenes / "val/images")
    tables = []
    for name, more in dict(plain=[], tracked=[tmp_path / "a.avi", "--track"]).items():
        flags = ["--conf", 0.05, "--format", format, "--no-pictures", "--out", tmp_path / name]
        assert cli("detect", trained, tmp_path / "images", *more, *flags) == 0
        capsys.readouterr()
        assert cli("score", scenes / "val", tmp_path / name) == 0
        tables.append([line for line in capsys.readouterr().out.splitlines() if line.startswith("car")])
    assert tables[0] == tables[1] != []


def test_a_run_that_reads_nothing_keeps_the_earlier_output(detector, image, tmp_path, capsys):
    cv2.imwrite(str(path := tmp_path / "a.png"), image)
    assert cli("detect", "m.pth", path, "--out", tmp_path / "out") == 0
    counts = (tmp_path / "out/counts.csv").read_text()
    assert "nothing was written" in failure(capsys, "detect", "m.pth", write(path, "x"), "--out", tmp_path / "out")
    assert (tmp_path / "out/counts.csv").read_text() == counts
