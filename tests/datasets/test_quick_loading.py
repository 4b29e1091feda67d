import copy

import cv2
import numpy as np
import pytest
import torch
from mmdet.datasets.transforms import PackDetInputs
from mmyolo.datasets.transforms import YOLOv5HSVRandomAug

from aerodet.datasets.formats.common import blank_record
from aerodet.datasets.quick_steps import quicken
from aerodet.datasets.record_images import read_fitted_image
from aerodet.errors import AerodetError
from aerodet.media import jpeg
from aerodet.media.images import fit, read_image


@pytest.mark.parametrize("seed", range(8))
def test_the_quick_steps_give_the_stock_steps_bytes(seed):
    image = np.random.default_rng(seed).integers(0, 256, (37, 52, 3), np.uint8)
    image = image[:, ::-1] if seed % 2 else image
    stock = [YOLOv5HSVRandomAug(hue_delta=0.4), PackDetInputs(meta_keys=("img_id",))]
    quicken(quick := copy.deepcopy(stock))
    assert not {type(step) for step in quick} & {type(step) for step in stock}
    for first in (0, 1):  # packing alone meets the mirrored view
        samples, before = [], image.copy()
        for steps in (stock, quick):
            np.random.seed(seed)
            sample = dict(img=image, img_id=7)
            for step in steps[first:]:
                sample = step(sample)
            samples.append(sample)
        assert torch.equal(samples[0]["inputs"], samples[1]["inputs"]) and samples[1]["data_samples"].img_id == 7
        assert np.array_equal(image, before)


def dotted_jpeg(path, width, height):
    """Bright dots of 4 px on dark ground, at places that follow no grid."""
    image = np.full((height, width, 3), 40, np.uint8)
    for x, y in np.random.default_rng(0).integers(0, (width - 4, height - 4), (60, 2)):
        image[y : y + 4, x : x + 4] = 240
    cv2.imwrite(str(path), image)
    return blank_record("a", path, width, height)


@pytest.mark.parametrize(
    "width, height, shrink",
    [(400, 300, 4), (400, 302, 2), (200, 120, 2), (400, 301, 1), (140, 100, 2), (126, 100, 1)],
)
def test_a_jpeg_shrunk_in_decoding_is_close_to_one_averaged_whole(width, height, shrink, tmp_path, monkeypatch):
    record = dotted_jpeg(tmp_path / "a.jpg", width, height)
    expected, decode, shrinks = fit(read_image(record.path), 64).astype(float), jpeg._decode, []
    monkeypatch.setattr(jpeg, "_decode", lambda data, shrink: shrinks.append(shrink) or decode(data, shrink))
    got = read_fitted_image(record, 64)
    assert shrinks == [shrink] and got.mean() == pytest.approx(expected.mean(), abs=0.5)
    assert np.corrcoef(got.ravel(), expected.ravel())[0, 1] > (0.9 if shrink > 1 else 0.99999)


def test_damage_and_a_wrong_size_are_still_noticed(tmp_path):
    record = dotted_jpeg(tmp_path / "a.jpg", 400, 300)
    with pytest.raises(AerodetError, match="is 400×300, but its labels are for 800×600"):
        read_fitted_image(blank_record("a", record.path, 800, 600), 64)
    cv2.imwrite(str(halved := tmp_path / "b.png"), read_image(record.path))
    with pytest.raises(AerodetError, match="is 400×300, but its labels are for 800×600"):
        read_fitted_image(blank_record("b", halved, 800, 600), 320)
    whole = record.path.read_bytes()
    record.path.write_bytes(whole[: len(whole) // 2] + whole[-2:])
    with pytest.raises(AerodetError, match="damaged"):
        read_fitted_image(record, 64)
