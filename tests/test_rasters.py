import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest
import rasterio
from affine import Affine
from PIL import Image
from rasterio.enums import ColorInterp, Resampling

from aerodet import AerodetError
from aerodet.media import rasters
from aerodet.media.images import image_size, read_image
from aerodet.media.pixels import PixelRules
from aerodet.media.rasters import Raster
from helpers import write, write_picture

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

RGB = np.random.default_rng(0).integers(0, 256, (96, 160, 3), np.uint8)
BGR = np.ascontiguousarray(RGB[..., ::-1])


def save(path, values, **options):
    height, width, count = values.shape
    with rasterio.open(path, "w", "GTiff", width, height, count, dtype=values.dtype, **options) as dataset:
        dataset.write(np.moveaxis(values, -1, 0))
    return path


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(rasters, "_CHUNK_WIDTH", 48)
    monkeypatch.setattr(rasters, "_CHUNK_HEIGHT", 20)


@pytest.mark.parametrize(
    "options",
    [
        dict(compress="zstd"),
        dict(compress="lzw", predictor=2, interleave="band"),
        dict(compress="deflate", tiled=True, blockxsize=32, blockysize=32),
        dict(bigtiff="yes", endianness="big"),
        dict(nbits=12),
    ],
)
def test_the_first_three_of_five_deep_bands_are_rgb(tmp_path, options):
    path = save(tmp_path / "a.tif", np.dstack([RGB, RGB[..., :2] // 2]).astype(np.uint16) * 16, **options)
    assert image_size(path) == (160, 96) and np.array_equal(read_image(path), BGR)


def test_the_file_or_the_user_may_say_which_bands(tmp_path):
    path = save(tmp_path / "a.tif", np.dstack([BGR, RGB[..., :2]]))
    with rasterio.open(path, "r+") as dataset:
        dataset.colorinterp = [ColorInterp[name] for name in ("blue", "green", "red", "undefined", "undefined")]
    assert np.array_equal(read_image(path), BGR)
    with rasterio.open(path, "r+") as dataset:
        dataset.descriptions = ("Green", "Blue", "Red", "NIR", "Red edge")
    assert np.array_equal(read_image(path), BGR[..., [1, 0, 2]])
    assert np.array_equal(read_image(path, PixelRules(bands=(4, 1, 5))), RGB[..., [1, 2, 0]])


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGBA", "CMYK"])
def test_pillows_kinds_of_tiff_look_as_in_pillow(tmp_path, mode):
    picture = Image.fromarray(np.dstack([RGB, RGB[..., 0]])) if "A" in mode else Image.fromarray(RGB)
    picture.convert(mode).save(tmp_path / "a.tif")
    expected = np.array(picture.convert(mode).convert("RGB"))
    assert np.array_equal(read_image(tmp_path / "a.tif"), expected[..., ::-1])


def test_white_as_zero_and_four_bits(tmp_path):
    grey = RGB[..., :1]
    for values in (grey, grey.astype(np.uint16) * 16):
        path = save(tmp_path / "a.tif", values, photometric="miniswhite")
        assert (read_image(path) == 255 - grey).all()
    assert (read_image(save(tmp_path / "b.tif", grey // 16, nbits=4)) == grey // 16 * 17).all()


@pytest.mark.parametrize("kind", ["nodata", "nan", "alpha", "mask"])
def test_no_data_neither_skews_nor_darkens(tmp_path, kind):
    values, valid = RGB.astype(np.float32) / 10 + 5, np.ones((96, 160), bool)
    valid[:, :62] = False
    values[~valid] = {"nodata": 4, "nan": np.nan}.get(kind, -RGB[~valid].astype(float))
    if kind == "alpha":
        path = save(tmp_path / "a.tif", np.dstack([values, valid]), photometric="rgb", alpha="yes")
    else:
        path = save(tmp_path / "a.tif", values, nodata=4 if kind == "nodata" else None)
    if kind == "mask":
        with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), rasterio.open(path, "r+") as dataset:
            dataset.write_mask(valid)
    with Raster(path) as raster:
        whole, small = raster.read(), raster.read(size=(40, 24))
    assert np.array_equal(whole.valid, valid) and np.array_equal(whole.image[valid], BGR[valid])
    assert small.valid[:, 15:].all() and not small.valid[:, :15].any()
    assert np.abs(small.image[:, 15] - BGR[:, 62:64].reshape(24, 8, 3).mean(axis=1)).max() <= 0.5


@pytest.mark.parametrize("orientation", range(1, 9))
def test_windows_and_map_positions_agree_with_the_whole(tmp_path, small_chunks, orientation):
    counts = np.arange(96 * 160, dtype=np.uint16).reshape(96, 160)
    Image.fromarray(counts).save(path := tmp_path / "a.tif", tiffinfo={0x0112: orientation})
    write(tmp_path / "a.tfw", "1\r\n0\r\n0\r\n1\r\n0.5\r\n0.5\r\n")  # the map is the stored pixel grid
    with Image.open(path) as picture:
        upright = np.array(picture)
    expected = upright / counts.max() * 255
    rng = np.random.default_rng(orientation)
    windows = np.hstack([rng.integers(0, 40, (12, 2)), rng.integers(41, 96, (12, 2))]).tolist()
    with Raster(path) as raster, ThreadPoolExecutor(3) as pool:
        assert (raster.height, raster.width) == upright.shape
        for (left, top, right, bottom), patch in zip(windows, pool.map(raster.read, windows)):
            assert np.abs(patch.image[..., 0] - expected[top:bottom, left:right]).max() <= 0.501
            x, y, _ = np.reshape(raster.transform, (3, 3)) @ (left + 0.5, top + 0.5, 1)
            assert counts[int(y), int(x)] == upright[top, left]


def test_reducing_averages_areas(tmp_path, small_chunks):
    with Raster(save(tmp_path / "a.tif", RGB)) as raster:
        image = raster.read((8, 4, 148, 92), (35, 22)).image
        assert np.abs(image - BGR[4:92, 8:148].reshape(22, 4, 35, 4, 3).mean(axis=(1, 3))).max() <= 0.5
        assert np.abs(raster.read(size=(1, 1)).image - BGR.mean(axis=(0, 1))).max() <= 0.5
        assert np.array_equal(raster.read(size=(320, 192)).image, cv2.resize(BGR, (320, 192)))
        with pytest.raises(AerodetError, match="is not within 160 × 96"):
            raster.read((100, 0, 200, 50))


def test_a_strong_reduction_reads_the_files_overviews(tmp_path):
    with rasterio.open(path := save(tmp_path / "a.tif", RGB), "r+") as dataset:
        dataset.build_overviews([2], Resampling.average)
        dataset.write(np.zeros((3, 96, 160), np.uint8))
    with Raster(path) as raster:
        assert not raster.read(size=(80, 48)).image.any()
        assert np.abs(raster.read(size=(40, 24)).image - BGR.reshape(24, 4, 40, 4, 3).mean(axis=(1, 3))).max() <= 1


@pytest.mark.parametrize("rows", [slice(None), slice(0, 2)])
def test_a_large_file_finds_its_range_even_if_nearly_empty(tmp_path, monkeypatch, rows):
    monkeypatch.setattr(rasters, "_MAX_SCANNED_PIXELS", 100)
    values = np.zeros(RGB.shape, np.uint16)
    values[rows] = RGB[rows].astype(np.uint16) * 4 + 5000
    with Raster(save(tmp_path / "a.tif", values, nodata=0)) as raster:
        assert raster.range == (5000, 6020)


def test_the_place_on_the_map(tmp_path):
    turned = Affine(0.1, 0.02, 404_000, 0.02, -0.1, 3_285_000)
    with Raster(save(tmp_path / "a.tif", RGB, crs="EPSG:32617", transform=turned)) as raster:
        assert raster.transform.almost_equals(turned) and raster.crs.to_epsg() == 32617
        write(tmp_path / "c.PRJ", raster.crs.to_wkt(version="WKT1_ESRI"))
    with Raster(save(tmp_path / "b.tif", RGB)) as raster:
        assert raster.transform is None and raster.crs is None
    with Raster(save(tmp_path / "c.tif", RGB)) as raster:
        assert raster.crs.to_epsg() == 32617


def test_no_other_file_supplies_pixels(tmp_path):
    other = save(tmp_path / "other.tif", np.zeros((48, 80, 3), np.uint8))
    source = f"<SimpleSource><SourceFilename>{other}</SourceFilename></SimpleSource>"
    virtual = f'<VRTDataset rasterXSize="80" rasterYSize="48"><VRTRasterBand>{source}</VRTRasterBand></VRTDataset>'
    for read in (read_image, Raster):
        with pytest.raises(AerodetError, match=r"virtual\.tif: .*not a"):
            read(write(tmp_path / "virtual.tif", virtual))
    path = save(tmp_path / "a.tif", RGB)
    write(tmp_path / "a.tif.ovr", other.read_bytes())
    with Raster(path) as raster:
        assert raster.read(size=(20, 12)).image.min() > 60
    with rasterio.open(path := save(tmp_path / "b.tif", RGB), "r+") as dataset:
        dataset.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=str(other))
    with pytest.raises(AerodetError, match=r"b\.tif: its OVERVIEW_FILE"):
        read_image(path)


@pytest.mark.parametrize("name", ["zip:a!b?c#d.tif", "车 %41.jpg", os.fsdecode(b"caf\xe9.tif")])
def test_odd_names(tmp_path, monkeypatch, name):
    save(tmp_path / "a.tif", RGB).rename(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    assert np.array_equal(read_image(Path(name)), BGR)


@pytest.mark.parametrize("kept", [6, 100, 20_000])
@pytest.mark.parametrize("compress", ["none", "deflate"])
def test_a_cut_tiff_is_named(tmp_path, kept, compress):
    whole = save(tmp_path / "a.tif", RGB, compress=compress).read_bytes()
    with pytest.raises(AerodetError, match=r"cut\.tif: cannot decode"):
        read_image(write(tmp_path / "cut.tif", whole[:kept]))


def test_a_jpeg_with_ascii_names_needs_neither_rasterio_nor_matplotlib(tmp_path):
    program = (
        "import sys; from aerodet.media import drawing, images;"
        "drawing.titled(images.read_image(sys.argv[1]), 'car');"
        "sys.exit('rasterio' in sys.modules or 'matplotlib' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program, write_picture(tmp_path / "a.jpg")]).returncode == 0
