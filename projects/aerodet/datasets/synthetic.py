"""Synthetic aerial scenes for the demo and the tests, written in VisDrone's layout."""

from pathlib import Path

import cv2
import numpy as np

from aerodet.datasets.formats.visdrone import CLASSES as VISDRONE_CLASSES
from aerodet.files import write_text
from aerodet.media.images import write_image

CLASSES = ("pedestrian", "car", "truck")
_LENGTH_AND_WIDTH = {"pedestrian": ((8, 11), (7, 9)), "car": ((16, 22), (9, 12)), "truck": ((30, 40), (12, 15))}
_ROAD = 36


def _colour(rng: np.random.Generator, low: int, high: int) -> list[int]:
    return rng.integers(low, high, 3).tolist()


def _ground(rng: np.random.Generator, width: int, height: int) -> np.ndarray:
    """Fields, trees and two crossing roads."""
    fields = rng.normal((70, 115, 90), 16, (4, 5, 3)).clip(0, 255).astype(np.uint8)
    image = cv2.resize(fields, (width, height), interpolation=cv2.INTER_CUBIC)
    for x, y in rng.integers(0, (width, height), (10, 2)).tolist():
        cv2.circle(image, (x, y), int(rng.integers(5, 13)), (35, int(rng.integers(65, 95)), 40), -1, cv2.LINE_AA)
    x, y = rng.integers(0, (width - _ROAD, height - _ROAD)).tolist()
    image[y : y + _ROAD] = image[:, x : x + _ROAD] = rng.integers(70, 110)
    image[y + _ROAD // 2, np.arange(width) % 16 < 8] = image[np.arange(height) % 16 < 8, x + _ROAD // 2] = 190
    return image


def _paint(rng: np.random.Generator, name: str, patch: np.ndarray) -> None:
    """Draw an object that fills `patch` and points along its rows."""
    width, length = patch.shape[:2]
    if name == "pedestrian":
        rows, columns = np.ogrid[-1 : 1 : width * 1j, -1 : 1 : length * 1j]
        patch[rows**2 + columns**2 < 1.3] = _colour(rng, 150, 256)
        patch[rows**2 + columns**2 < 0.2] = 25
    elif name == "car":
        patch[:] = rng.permutation([rng.integers(170, 256), *rng.integers(20, 256, 2)])
        patch[1:-1, length // 5 : length // 5 + 2] = patch[1:-1, -length // 3 - 2 : -length // 3 + 1] = 35
    else:
        patch[:] = rng.integers(195, 250)
        patch[:, -length // 4 :] = _colour(rng, 30, 220)
        patch[:, -length // 4 - 1] = 30


def draw_scene(rng: np.random.Generator, width: int, height: int) -> tuple[np.ndarray, list[tuple[int, ...]]]:
    """Return an image, and its objects as x, y, w, h, VisDrone category."""
    image = _ground(rng, width, height)
    taken = np.zeros((height, width), bool)
    objects: list[tuple[int, ...]] = []
    for _ in range(max(width * height // 2200, 3)):
        name = str(rng.choice(CLASSES, p=(0.35, 0.45, 0.2)))
        w, h = (int(rng.integers(*limits)) for limits in _LENGTH_AND_WIDTH[name])
        if upright := rng.random() < 0.5:
            w, h = h, w
        x, y = rng.integers(2, (width - w - 2, height - h - 2)).tolist()
        if not taken[y - 2 : y + h + 2, x - 2 : x + w + 2].any():
            taken[y : y + h, x : x + w] = True
            patch = image[y : y + h, x : x + w]
            _paint(rng, name, (patch.transpose(1, 0, 2) if upright else patch)[:, :: rng.choice((-1, 1))])
            objects.append((x, y, w, h, VISDRONE_CLASSES.index(name) + 1))
    return (image + rng.normal(0, 3, image.shape)).clip(0, 255).astype(np.uint8), objects


def write_scenes(root: Path, train: int, val: int, width: int = 192, height: int = 128, seed: int = 0) -> None:
    """Draw that many `train` and `val` scenes into `root`, in VisDrone's format."""
    rng = np.random.default_rng(seed)
    for split, count in (("train", train), ("val", val)):
        for index in range(count):
            image, objects = draw_scene(rng, width, height)
            name = f"synthetic_{split}_{index:04d}"
            write_image(root / split / "images" / f"{name}.jpg", image)
            rows = (f"{x},{y},{w},{h},1,{category},0,0\n" for x, y, w, h, category in objects)
            write_text(root / split / "annotations" / f"{name}.txt", "".join(rows))
