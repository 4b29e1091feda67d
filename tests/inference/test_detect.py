import shutil

import cv2
import numpy as np
import pytest
import torch
from mmdet.apis import inference_detector, init_detector
from PIL import Image

from aerodet import Detector, load_config
from aerodet.inference.drawing import annotate, palette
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
