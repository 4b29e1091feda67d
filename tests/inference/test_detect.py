import copy
import csv
import json
import os
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from mmdet.apis import inference_detector, init_detector
from PIL import Image

from aerodet import AerodetError, Detector, load_config
from aerodet.evaluation.tables import Detections
from aerodet.files import list_files, read_json
from aerodet.inference.sources import Frame, plan
from aerodet.inference.streams import read_ahead
from aerodet.inference.writers import CsvWriter
from aerodet.media.drawing import annotate, palette
from aerodet.media.images import as_bgr
from aerodet.ops.one_box import one_box_each
from helpers import cli, write


@pytest.fixture(scope="module")
def detector(trained):
    return Detector(trained, conf=0.01)


@pytest.fixture
def scene(scenes):
    return scenes / "val/images/synthetic_val_0000.jpg"


def test_mmdetections_functions_give_the_same_boxes(detector, trained, scene):
    options = {"image_size": 96, "model.test_cfg": dict(score_thr=0.01, multi_label=False)}
    model = init_detector(load_config("ptcdet_n_demo", **options), str(trained), device="cpu")
    got = detector(scene)
    assert len(got.scores) > 3
    for source in (str(scene), cv2.imread(str(scene))):
        expected = inference_detector(model, source).pred_instances
        expected = expected[one_box_each(*(expected[key].numpy() for key in ("bboxes", "scores", "labels")))]
        torch.testing.assert_close(torch.from_numpy(got.boxes), expected.bboxes, atol=0.01, rtol=0)
        assert got.labels.tolist() == expected.labels.tolist()


def test_boxes_are_in_the_upright_images_own_pixels(detector, scene, tmp_path):
    large = cv2.resize(cv2.imread(str(scene)), None, fx=3, fy=3, interpolation=cv2.INTER_NEAREST)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(large[..., ::-1])).save(tmp_path / "turned.png", exif=exif)
    assert detector(tmp_path / "turned.png").boxes == pytest.approx(3 * detector(scene).boxes, abs=0.01)


def test_the_command_finishes_the_rest_and_keeps_equal_names_apart(detector, trained, scene, tmp_path, capsys):
    for name in ("a/x.jpg", "b/x.jpg", "b/x.png"):
        write(tmp_path / "in" / name, scene.read_bytes())
    write(tmp_path / "in/a/broken.jpg", "no")
    assert cli("detect", trained, tmp_path / "in", "--out", tmp_path / "out", "--conf", 0.01) == 1
    assert "broken.jpg: cannot decode" in capsys.readouterr().err
    expected = detector(scene)
    for name in ("a/x", "b/x", "b/x_png"):
        rows = np.loadtxt(tmp_path / f"out/results/{name}.txt", delimiter=",")
        assert rows[:, :2] + rows[:, 2:4] == pytest.approx(expected.boxes[:, 2:], abs=0.02)
        assert rows[:, 5].tolist() == [dict(pedestrian=1, car=4, truck=6)[name] for name in expected.names]
        assert cv2.imread(str(tmp_path / f"out/pictures/{name}.jpg")).shape[1] == 96 * 13


def test_outputs_never_land_on_the_sources(trained, scene, tmp_path, capsys):
    (folder := tmp_path / "pictures").mkdir()
    shutil.copy(scene, folder)
    assert [cli("detect", trained, folder, "--out", out) for out in (folder, tmp_path)] == [1, 1]
    assert capsys.readouterr().err.count("choose another --out") == 2
    assert [path.read_bytes() for path in folder.iterdir()] == [scene.read_bytes()]


def test_300_tiny_boxes_leave_their_objects_visible():
    corners = np.array([(x, y, x + 8, y + 12) for x in range(20, 1220, 60) for y in range(20, 620, 40)], float)
    picture = annotate(np.zeros((720, 1280, 3), np.uint8), corners, np.arange(300) % 2, ["a", "b"], np.ones(300))
    assert picture[:720].any(2).sum() == 300 * (10 * 14 - 8 * 12) and not picture[20:32, 20:28].any()
    assert [tuple(picture[y, 19, ::-1]) for y in (25, 65)] == palette(2)


def test_paths_arrays_and_lists_of_any_kind_of_image(detector, scene, tmp_path):
    colour = cv2.imread(str(scene))
    grey = cv2.cvtColor(colour, cv2.COLOR_BGR2GRAY)
    for same, array in (
        (colour, cv2.cvtColor(colour, cv2.COLOR_BGR2BGRA)),
        (as_bgr(colour.astype(np.uint16) * 16), colour.astype(np.uint16) * 16),
        (np.dstack([grey] * 3), grey),
    ):
        cv2.imwrite(str(tmp_path / "a.png"), array)
        for result in detector([array, tmp_path / "a.png"]):
            assert result.boxes == pytest.approx(detector(same).boxes, abs=1e-3)
    with pytest.raises(AerodetError, match="must be integers or floats"):
        detector(colour > 127)


def test_all_formats_hold_the_same_boxes(detector, trained, scene, tmp_path):
    write(tmp_path / "in/=a.jpg", scene.read_bytes())
    formats = [flag for name in ("coco", "yolo", "csv") for flag in ("--format", name)]
    flags = ["--out", tmp_path, "--conf", 0.01, "--no-pictures", "--classes", "car,truck", *formats]
    assert cli("detect", trained, tmp_path / "**/*.jpg", *flags) == 0 and not (tmp_path / "pictures").exists()
    result = detector(scene)
    boxes, labels = result.boxes[result.labels > 0], result.labels[result.labels > 0]
    assert 0 < len(boxes) < len(result.boxes)
    coco = json.loads((tmp_path / "results.json").read_text())
    assert [(each["image_id"], each["category_id"]) for each in coco] == [
        ("=a", [1, 4, 6][label]) for label in labels
    ]
    assert np.array([each["bbox"] for each in coco])[:, 2:] == pytest.approx(boxes[:, 2:] - boxes[:, :2], abs=0.01)
    yolo = np.loadtxt(tmp_path / "results/=a.txt", ndmin=2)
    assert (yolo[:, 1:3] - yolo[:, 3:5] / 2) * (96, 64) == pytest.approx(boxes[:, :2], abs=0.01)
    table = list(csv.reader((tmp_path / "results.csv").read_text().splitlines()))[1:]
    assert np.array([row[4:] for row in table], float) == pytest.approx(boxes, abs=0.02)


def test_a_class_name_stays_text_in_a_spreadsheet(tmp_path):
    with CsvWriter(tmp_path, ["=1+1"]) as writer:
        found = Detections(np.ones((1, 4)), np.ones(1), np.zeros(1, int))
        writer(Frame(tmp_path / "a.jpg", "a", np.zeros((9, 9, 3))), found)
    assert ",'=1+1," in (tmp_path / "results.csv").read_text()


def test_video_keeps_its_frames_and_rate(detector, trained, scenes, tmp_path, capsys):
    images = [cv2.imread(str(path)) for path in sorted((scenes / "val/images").iterdir())] * 4
    video = cv2.VideoWriter(str(tmp_path / "a.avi"), cv2.VideoWriter.fourcc(*"FFV1"), 12.5, (96, 64))
    for image in images:
        video.write(image)
    video.release()
    whole = (tmp_path / "a.avi").read_bytes()
    sources = (
        write(tmp_path / "b.mp4", "no"),
        tmp_path / "a.avi",
        write(tmp_path / "cut.avi", whole[: len(whole) // 2]),
    )
    assert cli("detect", trained, *sources, "--out", tmp_path / "out", "--conf", 0.01) == 1
    errors = capsys.readouterr().err
    assert "b.mp4: cannot decode" in errors and "cut.avi: ends after" in errors
    video = cv2.VideoCapture(str(tmp_path / "out/pictures/a.mp4"))
    assert video.get(cv2.CAP_PROP_FPS) == 12.5 and sum(video.read()[0] for _ in range(30)) == 20
    rows = np.loadtxt(tmp_path / "out/results/a.txt", delimiter=",")
    assert rows[rows[:, 0] == 20, 2:4] == pytest.approx(detector(images[-1]).boxes[:, :2], abs=0.02)


def test_the_command_replaces_only_its_own_output(trained, scene, tmp_path, capsys):
    for name in ("first/x.jpg", "first/y.jpg", "second/x.jpg"):
        write(tmp_path / name, scene.read_bytes())
    out = tmp_path / "out"
    mine = [write(out / name, "mine") for name in ("pictures/x.jpg", "results.csv")]

    def detect(card, *flags):
        return cli("detect", trained, tmp_path / card, "--out", out, *flags)

    assert detect("first", "--overwrite") == detect("first", "--no-pictures", "--format", "csv") == 1
    assert len(list(out.rglob("*"))) == 3 and [path.read_text() for path in mine] == ["mine", "mine"]
    mine[0].rename(out / "pictures/kept.txt")
    assert [detect("first"), detect("first"), detect("second")] == [0, 0, 1]
    assert "--overwrite" in capsys.readouterr().err and (out / "results/y.txt").exists()
    assert detect("second", "--overwrite") == 0
    names = sorted(path.name for path in list_files(out, ("",)))
    assert names == ["classes.json", "counts.csv", "kept.txt", "results.csv", "x.jpg", "x.txt"]
    assert list(plan([tmp_path], tmp_path / "again").values()) == ["first/x", "first/y", "second/x"]
    with pytest.raises(AerodetError, match="earlier output"):
        plan([out / "pictures"], tmp_path / "again")


def test_odd_names_work_and_other_media_are_counted(trained, scene, tmp_path, capsys):
    names = [os.fsdecode(b"caf\xe9"), "航拍 [1]", "100%d", "-a:b", "new\nline", "n" * 251]
    for name in names:
        write(tmp_path / "in" / f"{name}.jpg", scene.read_bytes())
    for name in ("a.DNG", "b.dng", "c.heic", "notes.txt"):
        write(tmp_path / "in" / name, "")
    formats = [flag for name in ("coco", "visdrone", "csv") for flag in ("--format", name)]
    for _ in range(2):
        assert cli("detect", trained, tmp_path / "in", "--out", tmp_path / "out", "--conf", 0.01, *formats) == 0
    assert "skipped 3 media files" in capsys.readouterr().err
    assert len(list((tmp_path / "out/pictures").iterdir())) == len(names)
    assert len({each["image_id"] for each in read_json(tmp_path / "out/results.json")}) == len(names)


def test_pixel_rules_and_overlap_are_the_models_unless_given(detector, scene, monkeypatch):
    runtime = copy.copy(detector.predictor.runtime)
    runtime.info = replace(runtime.info, pixel_range=[1000, 1510], tile=64, overlap=0.4)
    monkeypatch.setattr("aerodet.inference.detector.load_runtime", lambda *_: runtime)
    colour = cv2.imread(str(scene))
    counts, expected = colour.astype(np.uint16) * 2 + 1000, detector(colour).boxes
    assert Detector("m.pth", conf=0.01, tile=0)(counts).boxes == pytest.approx(expected)
    given = Detector("m.pth", conf=0.01, tile=0, pixel_range=(0, 510))
    assert given(counts - 1000).boxes == pytest.approx(expected)
    assert [Detector("m.pth", overlap=each).predictor.overlap for each in (None, 0.1)] == [0.4, 0.1]
    runtime.info.size = None
    with pytest.raises(AerodetError, match="--size"):
        Detector("m.pth")


def test_what_can_have_no_effect_is_refused_by_name(trained, scene, tmp_path, capsys):
    assert cli("detect", trained, scene, "--out", tmp_path / "out", "--overlap", 0.3, "--tile", 0) == 1
    assert "--overlap has no effect" in capsys.readouterr().err and not (tmp_path / "out").exists()
    with pytest.raises(AerodetError, match="--config has no effect"):
        Detector("a.onnx", config="a.py")
    for wrong, right in dict(confidence="conf", tile_size="tile", imgsz="size").items():
        with pytest.raises(AerodetError, match=f"no argument '{wrong}'; did you mean '{right}'"):
            Detector(trained, **{wrong: 1})


def test_an_export_does_not_replace_a_users_file(tmp_path, capsys):
    weights = write(tmp_path / "model.bin", "mine")
    assert cli("export", "a.pth", "--format", "openvino", "--out", tmp_path, "--overwrite") == 1
    assert "model.bin: would be replaced" in capsys.readouterr().err and weights.read_text() == "mine"


def test_reading_ahead_is_bounded_and_passes_errors_on():
    made = []

    def items():
        for number in range(100):
            made.append(number)
            yield 1 // (50 - number)

    with pytest.raises(ZeroDivisionError):
        for taken, _ in enumerate(read_ahead(items())):
            assert len(made) <= taken + 3
    assert len(made) == 51


def test_half_precision_finds_the_same_objects(trained, scenes, monkeypatch):
    # Without instructions for it, a CPU would stay in float32. It can emulate bfloat16, though slowly.
    monkeypatch.setattr("aerodet.inference.torch_runtime.has_fast_bfloat16", lambda device_type: True)
    frames = [cv2.imread(str(path)) for path in sorted((scenes / "val/images").iterdir())]
    full, half = (Detector(trained, half=half).predictor.runtime for half in (False, True))
    for expected, got in zip(full(np.stack(frames), -1), half(np.stack(frames), -1), strict=True):
        assert got[0].dtype == got[1].dtype == np.float32
        objects = expected[1].max(1) > 0.1
        assert objects.any() and np.abs(got[0] - expected[0])[objects].max() < 1
        np.testing.assert_allclose(got[1], expected[1], atol=0.05)
        assert not np.array_equal(got[1], expected[1])


def test_half_precision_is_refused_where_it_would_do_nothing(scene, tmp_path, capsys):
    assert cli("detect", write(tmp_path / "a.onnx", ""), scene, "--half", "--out", tmp_path / "out") == 1
    assert "a.onnx: half precision is for checkpoints" in capsys.readouterr().err
