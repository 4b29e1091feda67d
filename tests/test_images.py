import io

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from aerodet import AerodetError
from aerodet.files import atomic_write
from aerodet.media.images import image_size, network_input, read_image
from helpers import write, write_picture


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_turned_photo_is_upright_everywhere(tmp_path, suffix, orientation):
    stored = np.zeros((40, 60, 3), np.uint8)
    stored[5:20, 25:55] = 255
    picture = Image.fromarray(stored)
    picture.getexif()[0x0112] = orientation
    picture.save(path := tmp_path / f"a.{suffix}", exif=picture.getexif(), quality=98)
    upright = ImageOps.exif_transpose(picture)
    assert image_size(path) == upright.size
    assert np.array_equal(read_image(path) > 128, np.array(upright) > 128)


def jpeg(pixels=None, **options):
    if pixels is None:
        pixels = cv2.resize(np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8), (320, 240))
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=90, **options)
    return file.getvalue()


@pytest.mark.parametrize("note", [b'http://ns.adobe.com/xap/1.0/\0<x tiff:Orientation="6"/>', b"Exif\0\0broken!!"])
def test_xmp_and_broken_exif_turn_neither_header_nor_pixels(tmp_path, note):
    data = jpeg()
    path = write(tmp_path / "a.jpg", data[:2] + b"\xff\xe1" + (len(note) + 2).to_bytes(2, "big") + note + data[2:])
    assert image_size(path) == (320, 240) and read_image(path).shape == (240, 320, 3)


END = b"\xff\xd9"
DAMAGE = {
    "zero tail": lambda head, tail: head + bytes(len(tail)),
    "zero tail, end kept": lambda head, tail: head + bytes(len(tail)) + END,
    "erased tail": lambda head, tail: head + b"\xff" * len(tail),
    "cut, end added": lambda head, tail: head + END,
    "zero sector": lambda head, tail: head + bytes(512) + tail[512:],
    "foreign sectors": lambda head, tail: head + np.random.default_rng(0).bytes(2048) + tail[2048:],
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("options", [{}, dict(optimize=True), dict(comment=jpeg(np.zeros((8, 8), np.uint8)))])
def test_a_damaged_jpeg_is_named(tmp_path, damage, options):
    data = jpeg(**options)
    for cut in (len(data) // 4, len(data) // 2, len(data) * 3 // 4):
        with pytest.raises(AerodetError, match=r"a\.jpg: .* damaged"):
            read_image(write(tmp_path / "a.jpg", DAMAGE[damage](data[:cut], data[cut:])))


@pytest.mark.parametrize("options", [{}, dict(optimize=True), dict(progressive=True)])
@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_sound_jpeg_that_looks_suspect_is_read(tmp_path, capfd, options, level):
    pixels = np.full((600, 800, 3), level, np.uint8)
    pixels[:16, :16] = 77
    data = jpeg(pixels, **options)
    expected = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
    for trailer in (b"", bytes(5000), b"\xff" * 5000, jpeg()):
        assert np.array_equal(read_image(write(tmp_path / "a.jpg", data + trailer)), expected)
    assert not capfd.readouterr().err


def test_a_jpeg_that_only_lacks_its_end_marker_or_is_padded_is_read(tmp_path):
    expected = read_image(write(tmp_path / "a.jpg", data := jpeg()))
    for ending in (b"", bytes(900), bytes(900) + END):
        assert np.array_equal(read_image(write(tmp_path / "a.jpg", data[:-2] + ending)), expected)


@pytest.mark.parametrize("kept", [0, 0.02, 0.7])
def test_a_cut_file_is_named(tmp_path, kept):
    whole = write_picture(tmp_path / "whole.jpg", 900, 700).read_bytes()
    with pytest.raises(AerodetError, match=r"cut\.jpg: cannot decode"):
        read_image(write(tmp_path / "cut.jpg", whole[: int(len(whole) * kept)]))


def test_a_wide_frame_is_not_padded_to_a_square():
    image, scale = network_input(np.full((1080, 1920, 3), 7, np.uint8), 640)
    assert image.shape == (384, 640, 3) and scale == (1 / 3, 1 / 3)
    assert (image[:360] == 7).all() and (image[360:] == 114).all()


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = write(tmp_path / "file", "old")
    with pytest.raises(ZeroDivisionError), atomic_write(path) as file:
        file.write(b"new")
        raise ZeroDivisionError
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_an_image_past_the_limit_is_refused_from_its_header(tmp_path):
    content = bytearray(write_picture(tmp_path / "a.bmp").read_bytes())
    content[18:26] = (40_000).to_bytes(4, "little") * 2
    with pytest.raises(AerodetError, match="is 40,000 × 40,000, beyond the limits"):
        read_image(write(tmp_path / "a.bmp", bytes(content)))
