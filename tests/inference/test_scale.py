"""Scale, tiles and rasters, with a stand-in for a network whose right answers are known."""

import tracemalloc
from dataclasses import replace

import cv2
import numpy as np
import pytest
import rasterio

from aerodet.inference.plan import Plan
from aerodet.inference.predictor import Predictor
from aerodet.inference.scale import is_ordinary
from aerodet.media.rasters import Raster
from aerodet.ops.close_pairs import close_pairs
from aerodet.ops.nms import Selection
from aerodet.ops.one_box import one_box_each
from aerodet.spec.config import read_config
from aerodet.spec.model import ModelSpec
from aerodet.spec.scoring import _sets_scale

RULES = Selection(0.25, 0.5)


class SquareFinder:
    """Is sure of white squares of 12 to 40 px, and sees a trace of smaller ones down to 4 px."""

    pixels_per_batch = 640 * 640

    def __init__(self, **info):
        self.info, self.pixels = ModelSpec(["square", "other"], **info), 0

    def __call__(self, images, conf):
        self.pixels += images.size // 3
        found = []
        for image in images:
            stats = cv2.connectedComponentsWithStats((image[..., 0] > 160).astype(np.uint8))[2][1:, :4]
            sides = stats[:, 2:].max(1)
            scores = np.select([sides > 40, sides >= 12, sides >= 4], [0, 0.9, 0.1])
            boxes = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:]]).astype(np.float32)
            found.append((boxes, np.column_stack([scores, 0.8 * scores])))
        return found


def scene(width, height, side, step, within=None):
    """Squares in a grid on striped ground, and their boxes."""
    image = np.zeros((height, width, 3), np.uint8)
    image[np.arange(height) % 200 < 100] = 30
    left, top, right, bottom = within or (0, 0, width, height)
    corners = np.mgrid[left + 30 : right - side : step, top + 30 : bottom - side : step].reshape(2, -1).T
    for x, y in corners:
        image[y : y + side, x : x + side] = 255
    return image, np.hstack([corners, corners + side])


def assert_finds(found, boxes, within):
    assert len(found.boxes) == len(boxes)
    assert np.abs(boxes[:, None] - found.boxes).max(2).min(1).max() <= within


def write_tiff(path, image, mask=None):
    layout = dict(width=image.shape[1], height=image.shape[0], count=3, dtype="uint8", tiled=True)
    with rasterio.open(path, "w", driver="GTiff", transform=rasterio.Affine.scale(2), **layout) as file:
        file.write(np.moveaxis(image[..., ::-1], -1, 0))
        if mask is not None:
            file.write_mask(mask)


@pytest.mark.parametrize(("side", "tile", "whole"), [(150, 0, 640), (60, 0, 1280), (30, 896, 0), (15, 640, 0)])
def test_the_scale_follows_the_size_of_the_objects(side, tile, whole):
    image, boxes = scene(3840, 2160, side, 4 * side + 47)
    ((plan, found),) = Predictor(SquareFinder(), RULES).run([image])
    assert (plan.size, plan.tile, plan.automatic) == (whole, tile, side != 150)
    assert_finds(found, boxes, within=max(side / 12, 2))


@pytest.mark.parametrize(("width", "info"), [(2048, {}), (4000, dict(frame_sides=[3000, 3500, 3840]))])
def test_an_ordinary_frame_is_run_once_at_the_plain_size(width, info):
    runtime = SquareFinder(**info)
    ((plan, _),) = Predictor(runtime, RULES).run([scene(width, width // 2, 15, 100)[0]])
    assert plan == Plan(640) and runtime.pixels == 640 * 320


def test_a_square_of_an_orthophoto_is_no_ordinary_frame():
    image, boxes = scene(2048, 2048, 15, 107)
    assert_finds(Predictor(SquareFinder(), RULES)([image])[0], boxes, within=2)


@pytest.mark.parametrize(
    ("frame_sides", "side", "expected"),
    [
        ([960, 1400, 2000], 2048, False),  # VisDrone's
        ([2048, 2048, 2048], 2048, True),
        ([1920, 1920, 4096], 4096, True),
        ([1920, 1920, 4096], 4500, False),
    ],
)
def test_a_square_image_is_ordinary_only_for_a_model_that_was_trained_on_its_like(frame_sides, side, expected):
    assert is_ordinary(ModelSpec(["car"], frame_sides=frame_sides), side, side) == expected


@pytest.mark.parametrize(("frame_sides", "tile"), [(None, 1280), ([640, 640, 640], 640)])
def test_without_evidence_the_trained_scale_is_used(frame_sides, tile):
    image = scene(6000, 3000, 0, 5000)[0]
    assert Predictor(SquareFinder(frame_sides=frame_sides), RULES).plan(image) == Plan(0, tile, 640, True)


@pytest.mark.parametrize(
    ("info", "given", "plan"),
    [
        ({}, dict(size=640), Plan(640)),
        ({}, dict(tile=0), Plan(640)),
        ({}, dict(tile=1280, size=960), Plan(960, 1280, 960)),
        (dict(tile=1280), {}, Plan(640, 1280, 1280)),
        (dict(tile=1280), dict(tile=0), Plan(640)),
    ],
)
def test_the_user_and_trained_tiles_overrule(info, given, plan):
    assert Predictor(SquareFinder(**info), RULES, **given).plan(scene(2400, 1200, 45, 150)[0]) == plan


def test_options_and_settings_fix_the_scale_of_a_test():
    plain, sized = read_config("yolov8_n_visdrone"), read_config("ptcdet_n_demo")
    assert not _sets_scale(None, dict(data_root="x")) and not _sets_scale(plain, {})
    assert _sets_scale(None, dict(tile=0)) and _sets_scale(plain, dict(image_size=640)) and _sets_scale(sized, {})


@pytest.mark.parametrize(("side", "whole"), [(15, 0), (150, 640)])
def test_the_whole_image_is_left_out_only_if_it_is_far_below_the_right_scale(side, whole):
    image, boxes = scene(3840, 2160, side, 4 * side + 47)
    ((plan, found),) = Predictor(SquareFinder(), RULES, tile=640).run([image])
    assert plan == Plan(whole, 640, 640)
    assert_finds(found, boxes, within=side / 12)


def test_an_image_gets_the_same_boxes_whatever_comes_with_it():
    images = [scene(2600, 1400, side, 170)[0] for side in (15, 90)] + [scene(900, 500, 30, 170)[0]]
    together = Predictor(SquareFinder(), RULES).run(images)
    assert len({plan for plan, _ in together}) > 1
    for image, (plan, found) in zip(images, together):
        ((own_plan, alone),) = Predictor(SquareFinder(), RULES._replace(conf=0.5)).run([image], RULES)
        assert own_plan == plan and np.array_equal(alone.boxes, found.boxes) and len(found.boxes)


def test_a_given_plan_is_not_searched_for():
    runtime = SquareFinder()
    ((plan, _),) = Predictor(runtime, RULES).run([scene(3840, 1920, 15, 100)[0]], plan=Plan(960))
    assert plan == Plan(960) and runtime.pixels == 960 * 480


@pytest.mark.parametrize("tile", [0, 320])
def test_one_box_keeps_the_best_class(tile):
    image, boxes = scene(640, 400, 20, 95)
    rules = RULES._replace(multi_label=True)
    (both,), (best,) = (Predictor(SquareFinder(), rules, tile=tile, one_box=on)([image]) for on in (False, True))
    assert len(both.boxes) == 2 * len(boxes) and not best.labels.any()
    assert_finds(best, boxes, within=0)


def test_a_first_look_spares_empty_tiles_and_keeps_the_boxes():
    image, boxes = scene(6000, 4000, 15, 60, within=(2100, 1100, 2700, 1700))
    pixels = []
    for first_look in (True, False):
        runtime = SquareFinder()
        assert_finds(Predictor(runtime, RULES, tile=640, first_look=first_look)([image])[0], boxes, within=0)
        pixels.append(runtime.pixels)
    assert pixels[0] < pixels[1] / 5


@pytest.mark.parametrize("visible", [0, 1, 25])
def test_a_first_look_that_misses_such_objects_is_not_trusted(visible):
    class BlindToTheSmall(SquareFinder):
        def __call__(self, images, conf):
            found = super().__call__(images, conf)
            return [(boxes, scores * (boxes[:, 2:3] - boxes[:, :1] >= 8)) for boxes, scores in found]

    image, boxes = scene(5400, 2400, 15, 150)
    for x, y in boxes[:visible, :2]:
        image[y : y + 30, x : x + 30] = 255
    boxes[:visible, 2:] += 15
    assert_finds(Predictor(BlindToTheSmall(), RULES, tile=640)([image])[0], boxes, within=0)


@pytest.mark.parametrize("given", [{}, dict(tile=640), dict(size=1920)])
def test_a_raster_gives_the_boxes_of_its_array(tmp_path, given):
    image, boxes = scene(3000, 1700, 30, 170)
    write_tiff(tmp_path / "a.tif", image)
    predictor = Predictor(SquareFinder(), RULES, **given)
    predictor.runtime.pixels_per_batch *= 4  # as on a GPU, for which tiles are read ahead
    with Raster(tmp_path / "a.tif") as raster:
        (plan, found), (array_plan, in_array) = predictor.run([raster, image])
    assert plan == array_plan and np.array_equal(found.boxes, in_array.boxes)
    assert_finds(found, boxes, within=2)


def test_no_data_is_not_run_and_gives_no_boxes(tmp_path):
    image, boxes = scene(6000, 3000, 20, 170)
    mask = np.zeros(image.shape[:2], np.uint8)
    mask[:, :1000] = 255
    write_tiff(tmp_path / "a.tif", image, mask)
    runtime = SquareFinder()
    with Raster(tmp_path / "a.tif") as raster:
        tracemalloc.start()
        (found,) = Predictor(runtime, RULES._replace(conf=0.15), tile=640)([raster])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert_finds(found, boxes[boxes[:, 0] < 1000], within=0)
    assert runtime.pixels <= 3 * 6 * 640**2 and peak < image.nbytes / 2


def test_a_blank_image_has_no_boxes():
    runtime = SquareFinder()
    (found,) = Predictor(runtime, RULES, one_box=True)([np.zeros((2000, 5000, 3), np.uint8)])
    assert found.boxes.shape == (0, 4) and runtime.pixels == 0


def test_plans_describe_themselves():
    plan = Plan(0, 1280, 640)
    assert plan.describe() == "tiles of 1,280 px, each scaled to 640 px"
    assert replace(plan, size=640).describe() == f"{plan.describe()}, and the whole image at 640 px"


def plain_ious(boxes):
    sides = np.minimum(boxes[:, None, 2:], boxes[:, 2:]) - np.maximum(boxes[:, None, :2], boxes[:, :2])
    shared, areas = sides.clip(0).prod(2), (boxes[:, 2:] - boxes[:, :2]).prod(1)
    return shared / (areas[:, None] + areas - shared)


@pytest.mark.parametrize("seed", range(3))
def test_close_pairs_and_one_box_agree_with_trying_every_pair(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform((-20, 980), (20, 1040), (400, 2))  # across a border of one_box's bands
    boxes, groups = np.hstack([corners, corners + rng.uniform(15, 40, (400, 2))]), rng.integers(3, size=400)
    ious = plain_ious(boxes)
    pairs, overlaps = close_pairs(boxes, groups, 0.5)
    expected = np.argwhere(np.triu((ious >= 0.5) & (groups[:, None] == groups), 1))
    assert sorted(np.sort(pairs).tolist()) == expected.tolist() and len(expected) > 50
    assert overlaps == pytest.approx(ious[tuple(pairs.T)])
    kept = []
    for row in range(400):
        if not any(ious[row, better] > 0.7 and groups[row] != groups[better] for better in kept):
            kept.append(row)
    assert one_box_each(boxes, -np.arange(400.0), groups).tolist() == kept
