"""Training on frames far larger than the network's input."""

from collections import Counter

import cv2
import numpy as np
import pytest
from mmyolo.registry import DATASETS

from aerodet.datasets import cache as cache_module
from aerodet.datasets.disk_cache import DiskCache
from aerodet.datasets.sampler import TicketSampler
from aerodet.spec.config import read_config
from aerodet.spec.model import network_size
from aerodet.spec.training import describe_training
from helpers import write


@pytest.fixture(autouse=True)
def _own_cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def frames(root, width, height, sides):
    for number, split in enumerate(("train", "val")):
        (root / split / "images").mkdir(parents=True)
        image = np.random.default_rng(number).integers(0, 255, (height // 40, width // 40, 3), np.uint8)
        cv2.imwrite(str(root / split / "images/a.jpg"), cv2.resize(image, (width, height)))
        rows = (f"{20 + 11 * place},{30 + 5 * place},{side},{side},1,4,0,0\n" for place, side in enumerate(sides))
        write(root / split / "annotations/a.txt", "".join(rows))
    return root


def test_any_window_from_the_disk_is_that_of_the_image(tmp_path):
    rng = np.random.default_rng(0)
    images = [rng.integers(0, 255, shape, np.uint8) for shape in ((70, 201, 3), (129, 64, 3), (300, 300, 3))]
    disk = DiskCache([image.shape for image in images], limit=200_000)
    for index, image in enumerate(images):
        disk.store(index, 7, image)
    assert [disk.holds(index, 7) for index in range(3)] == [True, True, False] and not disk.holds(0, 8)
    for index in rng.integers(2, size=200):
        height, width, _ = images[index].shape
        (left, right), (top, bottom) = (sorted(rng.choice(side + 1, 2, replace=False)) for side in (width, height))
        assert np.array_equal(disk.read(index, (left, top, right, bottom)), images[index][top:bottom, left:right])
    assert not list((tmp_path / "cache").iterdir())


def test_windows_stay_small_and_an_image_beyond_the_memory_is_decoded_once(tmp_path, monkeypatch):
    root, decoded, read = (
        frames(tmp_path, 2400, 1200, [30] * 70 + [150] * 20 + [300] * 10),
        [],
        cache_module.read_fitted_image,
    )
    monkeypatch.setattr(cache_module, "read_fitted_image", lambda *args: decoded.append(1) or read(*args))
    steps = [dict(type="ObjectCrop", size=640, native=True, zoom=1, background=0)]
    data = DATASETS.build(dict(type="AerialDataset", data_root=root, split="train", cache_gb=0, pipeline=steps))
    sampler = TicketSampler(data, seed=0, repeats=1200)
    sampler.follow_batches(2, first=0)
    samples = [data[index] for index in sampler]
    sides = [len(sample["img"]) for sample in samples]
    assert sides[::2] == sides[1::2] and len(decoded) == 1
    odds = np.array([70 / 160, 20 / 320, 10 / 608])
    assert [Counter(sides)[side] / 1200 for side in (160, 320, 608)] == pytest.approx(odds / odds.sum(), abs=0.03)
    assert all((sample["gt_bboxes"].widths > 299).any() for sample in samples if len(sample["img"]) == 608)


@pytest.mark.parametrize(
    "config, size, side, options, expected",
    [
        ("aerodet_n_visdrone", (3840, 2160), 40, {}, dict(image_size=1536)),
        ("aerodet_n_visdrone", (3840, 2160), 12, {}, dict(tile=640)),
        ("yolov8_n_visdrone", (3840, 2160), 40, {}, dict(tile=640)),
        ("aerodet_n_visdrone", (3840, 2160), 90, {}, {}),
        ("aerodet_n_visdrone", (2000, 1500), 12, {}, {}),
        ("aerodet_n_visdrone", (3840, 2160), 40, dict(image_size=640), dict(image_size=640)),
        ("aerodet_n_visdrone", (3840, 2160), 40, dict(tile=0), dict(tile=0)),
    ],
)
def test_the_scale_fits_the_objects_unless_it_is_given(tmp_path, config, size, side, options, expected):
    spec = describe_training(read_config(config), dict(options, data_root=frames(tmp_path, *size, [side] * 5)))
    settings = spec.cfg["applied_settings"]
    assert {key: settings[key] for key in ("image_size", "tile") if key in settings} == expected
    scale = 1 if expected.get("tile") else expected.get("image_size", 640) / size[0]
    assert spec.data.object_sides[1] == pytest.approx(side * scale, abs=0.06)
    assert any("overrules" in note for note in spec.notes) == bool(expected and not options)


@pytest.mark.parametrize(
    "frame, options, expected",
    [
        ((1920, 1080), {}, 832),
        ((810, 600), {}, 800),
        ((640, 512), {}, 640),
        ((1920, 1080), dict(image_size=512), 512),
        ((1920, 1080), dict(fine_tuning=None), 640),
    ],
)
def test_fine_tuning_keeps_the_starting_models_size_without_enlarging_frames(tmp_path, frame, options, expected):
    options = dict(options, weights="aerodet_n_visdrone.pth", data_root=frames(tmp_path, *frame, [40] * 5))
    spec = describe_training(read_config("aerodet_n_visdrone"), options)
    assert network_size(spec.cfg) == spec.cfg["train_dataloader"]["dataset"]["pipeline"][0]["size"] == expected
