import cv2
import numpy as np
import pytest

from aerodet import AerodetError
from aerodet.media import notices
from aerodet.media.images import as_bgr, read_image
from aerodet.media.pixels import PixelRules, pixel_rules


@pytest.fixture
def twin():
    return np.random.default_rng(0).integers(0, 256, (90, 140, 3), np.uint8)


def distance(a, b):
    return np.abs(a.astype(int) - b).max()


@pytest.mark.parametrize("dtype", ["u2", "i2", "u4", "i8", "f4", "f8"])
def test_any_gain_and_offset_give_the_8_bit_twin(twin, dtype):
    rng = np.random.default_rng(1)
    for _ in range(5):
        gain, offset = int(rng.integers(2, 64)), int(rng.integers(0, 9000))
        values = twin.astype(dtype) * gain + (offset if dtype[0] == "u" else -offset)
        assert distance(as_bgr(values), twin) == 0


def test_a_dull_picture_in_a_wider_type_gets_its_own_values_back(twin):
    dull = twin // 4 * 3 + 20
    for array in (dull.astype(np.uint16) * 257, dull / 255, dull.astype(np.float32), dull.astype(int)):
        assert distance(as_bgr(array), dull) == 0


def test_bands_share_one_line_so_colours_keep_their_balance(twin):
    twin[..., 0] //= 4
    assert distance(as_bgr(twin.astype(np.uint16) * 16), twin) == 0


@pytest.mark.parametrize("outlier", [0, 9500, 65535])
def test_hot_pixels_and_undeclared_fill_do_not_skew(twin, outlier):
    counts = twin[..., 0].astype(np.uint16) * 4 + 8000
    counts[:, :90] = outlier
    counts[5, 100:120] = np.arange(20) * 100 + 30_000
    assert distance(as_bgr(counts)[6:, 90:, 0], twin[6:, 90:, 0]) == 0


def test_a_small_warm_object_keeps_its_shading():
    degrees = np.random.default_rng(0).uniform(10, 20, (90, 140))
    degrees[0, :20] = np.linspace(20, 30, 20)
    assert distance(as_bgr(degrees)[0, :20, 0], np.linspace(127.5, 255, 20)) <= 1


def test_nan_and_masked_pixels_are_grey(twin):
    values = twin * 0.1 + 12
    values[:30], values[30:40] = np.nan, np.inf
    masked = np.ma.array(np.nan_to_num(values, posinf=0), mask=~np.isfinite(values))
    for image in (as_bgr(values), as_bgr(masked)):
        assert (image[:40] == 114).all() and distance(image[40:], twin[40:]) == 0
    assert (as_bgr(np.full((4, 6), np.nan)) == 114).all()


def test_alpha_never_multiplies_and_what_it_hides_does_not_skew(twin, tmp_path):
    values = np.dstack([twin.astype(np.uint16) * 4, np.full(twin.shape[:2], 900, np.uint16)])
    values[:40] *= np.array([50, 50, 50, 0], np.uint16)
    cv2.imwrite(str(tmp_path / "a.png"), values)
    assert distance(read_image(tmp_path / "a.png")[40:], twin[40:]) == 0


def test_a_fixed_range_is_the_plain_formula(twin, tmp_path, monkeypatch, capsys):
    counts, rules = twin.astype(np.uint16) * 9 + 7000, PixelRules((7500.0, 8600.0))
    expected = np.clip((counts - 7500.0) / 1100 * 255, 0, 255)
    for name in ("a.png", "a.tif"):
        cv2.imwrite(str(tmp_path / name), counts)
        assert distance(read_image(tmp_path / name, rules), expected) <= 0.501
    monkeypatch.setattr(notices, "_said", set())
    assert as_bgr(twin, rules) is twin and as_bgr(twin, rules) is twin
    assert capsys.readouterr().err.count("8-bit images are used as they are") == 1


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_bands_count_alike_in_files_and_arrays(twin, tmp_path, name):
    cv2.imwrite(str(path := tmp_path / name), twin)
    for bands, channels in (((2, 3, 1), [2, 0, 1]), ((1,), [2, 2, 2])):
        for image in (read_image(path, PixelRules(bands=bands)), as_bgr(twin, PixelRules(bands=bands))):
            assert np.array_equal(image, twin[..., channels])
    with pytest.raises(AerodetError, match=f"{name}: .* no band beyond 3"):
        read_image(path, PixelRules(bands=(5, 3, 2)))


def test_settings_are_checked():
    assert pixel_rules([0, 4095], [3, 2, 1]) == ((0.0, 4095.0), (3, 2, 1))
    assert pixel_rules(None, None) == PixelRules()
    for bad in ([5, 5], [9, 1], [0], [0, np.nan], [0, np.inf], "01", ["0", "1"], [False, True], 7):
        with pytest.raises(AerodetError, match="pixel_range must be"):
            pixel_rules(bad, None)
    for bad in ([], [1, 2], [0, 1, 2], [1.5], "123", True, [1, 2, 3, 4]):
        with pytest.raises(AerodetError, match="bands must be"):
            pixel_rules(None, bad)
