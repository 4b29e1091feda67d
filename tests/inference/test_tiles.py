import json
from itertools import pairwise

import cv2
import numpy as np
import pytest

from aerodet import Detector
from aerodet.datasets.formats import visdrone
from aerodet.datasets.synthetic import write_scenes
from aerodet.engine.jobs import train
from aerodet.evaluation.breakdown import break_down
from aerodet.evaluation.tables import Detections
from aerodet.inference.predictor import Predictor
from aerodet.inference.tiles import merge, windows
from aerodet.ops.nms import Found, Selection
from aerodet.spec.model import ModelSpec
from helpers import TINY, TINY_FLAGS, cli


def merged_truth(boxes, labels, width, height, tile, whole_frame=True, jitter=0.0):
    """What merging makes of a detector that returns the true boxes, cut to each view."""
    boxes, labels, rng = np.array(boxes, float), np.array(labels), np.random.default_rng(0)
    views, seen = windows(width, height, tile, 0.2), []
    for index, view in enumerate(views):
        moved = boxes + rng.uniform(-jitter, jitter, boxes.shape) if jitter else boxes
        cut = moved.clip(np.tile(view[:2], 2), np.tile(view[2:], 2))
        shown = (cut[:, 2:] > cut[:, :2]).all(1) & (whole_frame or index < len(views) - 1)
        seen.append(Found(cut[shown], rng.uniform(0.5, 1, shown.sum()), labels[shown]))
    return merge(seen, views, tile, 0.2)


def rows(boxes, labels):
    return sorted(map(tuple, np.column_stack([boxes, labels]).tolist()))


@pytest.mark.parametrize("width", [64, 100, 101, 180, 181, 999])
def test_tiles_cover_the_frame_with_the_overlap(width):
    tiles = windows(width, 70, 100, 0.2)[: -1 if width > 100 else None]
    assert tiles[0].tolist() == [0, 0, min(width, 100), 70] and tiles[-1, 2] == width
    assert all(left[2] - right[0] >= 20 for left, right in pairwise(tiles))


@pytest.mark.parametrize("whole_frame", [True, False])
def test_objects_on_seams(whole_frame):
    """Tiles span 0 to 320, 256 to 576 and 512 to 832, both ways."""
    boxes, labels = zip(
        ((300, 20, 340, 40), 0),  # across a seam
        ((305, 100, 325, 140), 1),  # a rider
        ((303, 110, 327, 145), 2),  # and their motorcycle
        ((280, 200, 320, 220), 0),  # two cars that touch
        ((320, 200, 360, 220), 0),
        ((270, 400, 290, 440), 1),  # one person mostly behind another
        ((272, 402, 292, 442), 1),
        ((310, 310, 330, 330), 0),  # on a corner
        ((100, 600, 800, 700), 3),  # longer than any tile
    )
    found = merged_truth(boxes, labels, 832, 832, 320, whole_frame)
    assert rows(found.boxes, found.labels) == rows(boxes, labels)


@pytest.mark.parametrize(("tile", "whole_frame", "jitter"), [(640, True, 0), (256, False, 0), (416, True, 0.5)])
def test_merging_recovers_the_real_labels(shared, tile, whole_frame, jitter):
    split = visdrone.read(shared / "VisDrone/VisDrone2019-DET-val")
    found = [merged_truth(*r.targets(), r.width, r.height, tile, whole_frame, jitter) for r in split.records]
    detections = [Detections.from_corners(*each) for each in found]
    overall = break_down("aitod", split.records, detections, split.classes, 0).by_class["all"]
    assert overall["precision"] >= 0.995 and overall["recall"] >= 0.995


def test_no_cap_drops_detections():
    corners = np.mgrid[5:3000:17, 5:2000:23].reshape(2, -1).T
    boxes = np.column_stack([corners, corners + 12]).clip(0, [3000, 2000] * 2)
    found = merged_truth(boxes, [0] * len(boxes), 3000, 2000, 320)
    assert len(boxes) > 15000 and rows(found.boxes, found.labels) == rows(boxes, [0] * len(boxes))


def test_tiles_find_what_the_shrunken_frame_loses(trained, tmp_path):
    write_scenes(tmp_path / "data", train=1, val=3, width=400, height=300)

    def ap50(name, *args):
        flags = ["--data", tmp_path / "data", "--work-dir", tmp_path / name]
        assert cli("test", *args, *flags, *TINY_FLAGS * (args[0] != trained)) == 0
        return json.loads(next((tmp_path / name).glob("*/scores.json")).read_text())["visdrone/AP50"]

    tiled = ap50("runner", "ptcdet_n_demo", trained, "--tile", 96)
    assert tiled == pytest.approx(ap50("alone", trained, "--tile", 96), abs=1e-3)
    assert tiled > 0.3 > 3 * ap50("whole", trained)


def test_a_model_trained_on_crops_detects_by_tiles(scenes, tmp_path):
    train("yolov8_n_visdrone", tmp_path, data_root=scenes, epochs=1, tile=64, **TINY)
    assert [Detector(tmp_path / "last.pth", tile=tile).predictor.tile for tile in (None, 0, 128)] == [64, 0, 128]


class LeftHalfRuntime:
    """Finds each white box that starts in the left half of what it is shown."""

    info = ModelSpec(["thing"])
    pixels_per_batch = 3 * 128 * 128

    def __call__(self, images, conf):
        found = []
        for image in images:
            stats = cv2.connectedComponentsWithStats((image[..., 0] == 255).astype(np.uint8))[2][1:]
            boxes = np.array([(x, y, x + w, y + h) for x, y, w, h, _ in stats if x < 60], np.float32)
            found.append((boxes, 0.9 - boxes[:, :1] / 200))
        return found


def test_mirroring_unites_both_views_under_the_same_rules():
    image = np.zeros((50, 128, 3), np.uint8)
    boxes = [(100, 30, 124, 40), (10, 5, 20, 25), (55, 10, 75, 20)]  # seen mirrored, plainly, and both ways
    for x1, y1, x2, y2 in boxes:
        image[y1:y2, x1:x2] = 255
    for limit in (None, 2):
        predictor = Predictor(LeftHalfRuntime(), Selection(0.1, 0.5, limit=limit), 128, mirror=True)
        for found in predictor([image, image]):
            assert found.boxes.tolist() == [list(box) for box in boxes[:limit]]
            assert found.scores == pytest.approx([0.88, 0.85, 0.635][:limit])
