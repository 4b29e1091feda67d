import numpy as np
import pytest
from PIL import Image

from aerodet import AerodetError
from aerodet.files import atomic_write
from aerodet.media.images import image_size, network_input, read_image
from helpers import write, write_picture


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_an_orientation_6_photo_is_upright_everywhere(tmp_path, suffix):
    upright = np.zeros((60, 40, 3), np.uint8)
    upright[5:20, 25:35] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(path := tmp_path / f"a.{suffix}", exif=exif, quality=98)
    assert image_size(path) == (40, 60)
    assert np.array_equal(read_image(path) > 128, upright > 128)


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
