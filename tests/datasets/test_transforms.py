import os

import cv2
import numpy as np
import pytest
import torch
from mmyolo.registry import DATASETS

from aerodet.datasets.sampler import SampleIndex, TicketSampler
from aerodet.media.images import network_input, read_image
from helpers import write

BOXES = [(20, 30, 60, 40), (120, 20, 40, 80), (200, 100, 70, 50)]


@pytest.fixture
def root(tmp_path):
    """Black frames on which class c is a box of full value in channel c."""
    for name, (width, height) in dict(a=(320, 180), b=(300, 225)).items():
        image = np.zeros((height, width, 3), np.uint8)
        for channel, (x, y, w, h) in enumerate(BOXES):
            image[y : y + h, x : x + w, channel] = 255
        write(tmp_path / f"train/images/{name}.png", cv2.imencode(".png", image)[1].tobytes())
        rows = (f"{x},{y},{w},{h},1,{c + 1},0,0\n" for c, (x, y, w, h) in enumerate(BOXES))
        write(tmp_path / f"train/annotations/{name}.txt", "".join(rows))
    return tmp_path


def dataset(root, cache_gb=1, **transform):
    pipeline = [{"type": "MosaicAffine", "size": 160, **transform}]
    return DATASETS.build(
        dict(
            type="AerialDataset",
            data_root=str(root),
            split="train",
            whole=True,
            cache_gb=cache_gb,
            pipeline=pipeline,
        )
    )


@pytest.mark.parametrize("mosaic", [True, False])
def test_boxes_stay_on_their_objects(root, mosaic):
    data, errors = dataset(root, min_side=0, min_visible=0), []
    for seed in range(40):
        sample = data[SampleIndex.of(seed % 2, (seed, 0, 0), mosaic)]
        colour = (sample["img"].astype(float) - sample["img"].min(2, keepdims=True)) / 255  # grey padding is zero
        unexplained = colour.copy()
        for (x1, y1, x2, y2), label in zip(sample["gt_bboxes"].tensor.tolist(), sample["gt_bboxes_labels"]):
            window = np.s_[max(int(y1) - 2, 0) : int(y2) + 3, max(int(x1) - 2, 0) : int(x2) + 3, label]
            unexplained[window] = 0
            if min(x1, y1) > 3 and max(x2, y2) < 157:
                mass = np.zeros((160, 160, 3))
                mass[window] = colour[window]
                moments = cv2.moments(mass[..., label])
                assert moments["m00"] == pytest.approx((x2 - x1) * (y2 - y1), rel=0.08)
                centre = moments["m10"] / moments["m00"] + 0.5, moments["m01"] / moments["m00"] + 0.5
                errors.append(np.subtract(centre, ((x1 + x2) / 2, (y1 + y2) / 2)))
        assert unexplained.sum() < 40  # no more than the blur of an object just outside
    assert len(errors) > 30 and np.abs(errors).max() < 0.3 and np.abs(errors).mean() < 0.05


@pytest.mark.parametrize("mosaic", [True, False])
def test_native_crops_keep_their_resolution_and_reach_every_object(root, mosaic):
    data, whole = dataset(root, native=True, scale=0, min_side=0, min_visible=0), set()
    for seed in range(150):
        sample = data[SampleIndex.of(seed % 2, (seed, 0, 0), mosaic)]
        painted = np.zeros((160, 160, 3), bool)
        for box, label in zip(sample["gt_bboxes"].tensor.tolist(), sample["gt_bboxes_labels"].tolist()):
            x1, y1, x2, y2 = np.round(box).astype(int)
            painted[y1:y2, x1:x2, label] = True
            if (round(box[2] - box[0], 2), round(box[3] - box[1], 2)) == BOXES[label][2:]:
                whole.add(label)
        assert (painted != (sample["img"] > 127)).sum() < 170  # one row of rounding at most
    assert whole == {0, 1, 2}


def test_without_augmentation_an_image_meets_the_grid_as_at_test_time(root):
    sample = dataset(root, mosaic_prob=0, scale=0, translate=0, flip_prob=0)[0]  # 160 × 90, so centred at 35
    assert np.array_equal(sample["img"][32:128], network_input(read_image(sample["img_path"]), 160)[0])
    assert sample["gt_bboxes"].tensor[0].tolist() == [10, 47, 40, 67]


def test_mosaics_have_the_statistics_of_mmyolos(root):
    load = [dict(type="LoadImageFromFile"), dict(type="LoadAnnotations", with_bbox=True)]
    pipeline = [
        *load,
        dict(type="Mosaic", img_scale=(160, 160), pre_transform=load),
        dict(type="YOLOv5RandomAffine", max_rotate_degree=0, max_shear_degree=0, border=(-80, -80)),
    ]
    stock = DATASETS.build(
        dict(type="AerialDataset", data_root=str(root), split="train", whole=True, pipeline=pipeline)
    )

    def statistics(data):
        samples = [data[SampleIndex.of(seed % 2, (seed, 0, 0), True)] for seed in range(1500)]
        areas = torch.cat([sample["gt_bboxes"].areas for sample in samples])
        return len(areas), areas.sqrt().mean().item(), np.mean([(s["img"] == 114).mean() for s in samples])

    assert statistics(dataset(root)) == pytest.approx(statistics(stock), rel=0.08)


def test_an_index_fixes_the_sample_with_or_without_the_cache(root):
    cached, index = dataset(root), SampleIndex.of(0, (1, 2, 3), True)
    first = cached[index]["img"]
    assert np.array_equal(first, cached[index]["img"])
    assert np.array_equal(first, dataset(root, cache_gb=0)[index]["img"])
    assert not np.array_equal(first, cached[SampleIndex.of(0, (1, 2, 4), True)]["img"])


def test_the_cache_is_bounded_and_notices_a_changed_file(root):
    cache = dataset(root, cache_gb=50_000 / 2**30).cache(160)
    assert cache.held == 1 and cache.window(0, (0, 0, 160, 160)).max() == 255
    cv2.imwrite(str(path := root / "train/images/a.png"), np.full((180, 320, 3), 9, np.uint8))
    os.utime(path, ns=(1, 1))
    assert (cache.window(0, (0, 0, 160, 160)) == 9).all()


def test_crops_hold_their_object_and_balance_the_classes(root):
    rows = [f"{20 + 9 * (n % 4)},{30 + 9 * (n // 4)},8,8,1,1,0,0\n" for n in range(16)] + ["230,120,8,8,1,3,0,0\n"]
    for name in "ab":
        write(root / f"train/annotations/{name}.txt", "".join(rows))
    for balance, share in ((0, 1 / 17), (0.5, 1 / 5), (1, 1 / 2)):
        data, rare = dataset(root, type="ObjectCrop", size=320, crop=64, background=0, balance=balance), 0
        for seed in range(400):
            sample = data[SampleIndex.of(0, (0, 0, seed), True)]
            x, y = sample["gt_bboxes"].centers.long().T.numpy()
            assert len(x) and (sample["img"][y, x, sample["gt_bboxes_labels"]] > 127).all()
            rare += 2 in sample["gt_bboxes_labels"]
        assert rare / 400 == pytest.approx(share, abs=0.06) and sample["img_shape"] == (64, 64)
    empty = [not len(data[SampleIndex.of(0, (0, 0, seed), False)]["gt_bboxes"]) for seed in range(100)]
    assert sum(empty) > 50  # without mosaic, the windows lie anywhere


def test_turned_crops_keep_their_boxes_on_their_objects(root):
    steps = dict(type="ObjectCrop", size=320, crop=192, zoom=1, flip_prob=0, min_side=0, min_visible=0)
    upright, turned, quarters = dataset(root, **steps), dataset(root, **steps, turn_prob=0.5), []
    for seed in range(120):
        index = SampleIndex.of(0, (0, 0, seed), True)
        sample, before = turned[index], upright[index]["img"]
        quarters.append(next(k for k in range(4) if np.array_equal(sample["img"], np.rot90(before, -k))))
        for box, label in zip(sample["gt_bboxes"].tensor.tolist(), sample["gt_bboxes_labels"]):
            y, x = np.nonzero(sample["img"][..., label] > 200)
            if len(x):
                assert [x.min(), y.min(), x.max() + 1, y.max() + 1] == pytest.approx(box, abs=1.5)
    assert np.bincount(quarters) / 120 == pytest.approx([1 / 2, 1 / 6, 1 / 6, 1 / 6], abs=0.11)


def test_the_final_crops_begin_with_a_whole_batch(root):
    data = dataset(root, type="ObjectCrop", size=320, crop=192, final_crop=256)
    sampler = TicketSampler(data, seed=0, repeats=6)
    sampler.follow_batches(4, first=0)
    sampler.close_mosaic_after(6 / 12)  # within the second batch
    assert [len(data[index]["img"]) for index in sampler] == [192] * 8 + [256] * 4
    assert len(data[0]["img"]) == 256  # another sampler does not say where a batch ends


def test_crops_grow_for_large_objects(root):
    assert dataset(root, type="ObjectCrop", size=320, crop=64)[0]["img_shape"] == (192, 192)  # twice 80 × 320/300


@pytest.mark.parametrize("kind", ["MosaicAffine", "ObjectCrop"])
def test_ignored_regions_reach_the_batch_on_their_pixels(root, kind):
    from mmdet.datasets.transforms import PackDetInputs

    from aerodet.datasets.collate import collate_with_ignored

    for name in "ab":
        write(root / f"train/annotations/{name}.txt", "20,30,60,40,1,1,0,0\n120,20,40,80,0,0,0,0\n")
    data = dataset(root, type=kind, keep_ignored=True, min_side=0, min_visible=0)
    batch = collate_with_ignored(
        [PackDetInputs()(data[SampleIndex.of(seed % 2, (0, 0, seed), True)]) for seed in range(20)]
    )
    rows, green = batch["data_samples"]["bboxes_labels"], batch["inputs"][:, 1] > 200
    assert green.any() and set(rows[:, 1].tolist()) == {-1, 0}
    for image, _, x1, y1, x2, y2 in rows[rows[:, 1] < 0].tolist():
        assert (
            green[int(image), round(y1) + 1 : round(y2) - 1, round(x1) + 1 : round(x2) - 1].all()
            or min(x2, y2) < 1
        )
        green[int(image), int(y1) : int(y2) + 1, int(x1) : int(x2) + 1] = False
    assert not green.any()
