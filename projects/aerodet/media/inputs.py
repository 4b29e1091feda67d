"""Whatever a caller holds an image as, made ready for a model: a file, encoded bytes, a PIL image or an array."""

import os
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from aerodet.errors import AerodetError
from aerodet.media.images import as_bgr, read_image
from aerodet.media.pixels import PixelRules
from aerodet.media.rasters import Raster
from aerodet.media.tiff import is_tiff
from aerodet.media.video import VIDEO_SUFFIXES

Encoded = bytes | bytearray | memoryview
ImageSource = str | os.PathLike | Encoded | np.ndarray | Image.Image
LARGE_PIXELS = 25_000_000  # above which a TIFF is read by window


def is_tiff_file(path: Path) -> bool:
    """Return whether `path` starts as a TIFF does. A file that cannot be opened does not."""
    try:
        with path.open("rb") as file:
            return is_tiff(file)
    except OSError:
        return False


def _from_file(path: Path, rules: PixelRules) -> np.ndarray | Raster:
    if path.suffix.lower() in VIDEO_SUFFIXES:
        raise AerodetError(f"{path}: is a video; pass it to the detector's `stream` or `track`")
    if not is_tiff_file(path):
        return read_image(path, rules)
    raster = Raster(path, rules)
    if raster.width * raster.height > LARGE_PIXELS:
        return raster
    with raster:
        return raster.read().image


def _from_bytes(encoded: Encoded, rules: PixelRules) -> np.ndarray:
    """Through a file, so that every format gives exactly the pixels that its file gives."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "image")
        path.write_bytes(encoded)
        try:
            return read_image(path, rules)
        except AerodetError as error:
            raise AerodetError(str(error).replace(str(path), f"the {len(encoded):,} bytes")) from None


def _from_pillow(image: Image.Image, rules: PixelRules) -> np.ndarray:
    try:
        upright = ImageOps.exif_transpose(image)
    except (OSError, ValueError, SyntaxError) as error:
        raise AerodetError(
            f"{getattr(image, 'filename', '') or 'the PIL image'}: cannot be read: {error}"
        ) from None
    if upright.mode in ("L", "F") or upright.mode.startswith("I"):
        grey = np.asarray(upright)
        return as_bgr(grey.astype(grey.dtype.newbyteorder("=")), rules)
    if upright.mode == "RGBA":
        return as_bgr(np.asarray(upright).take([2, 1, 0, 3], axis=2), rules)
    return as_bgr(np.asarray(upright.convert("RGB")).take([2, 1, 0], axis=2), rules)


def load_image(source: ImageSource, rules: PixelRules) -> np.ndarray | Raster:
    """Return an image's upright 8-bit BGR pixels; or for a large TIFF file an open `Raster`, to be closed.

    Args:
        source: A path, the bytes of an image file, a PIL image, or an array as `as_bgr` takes it.
        rules: The range and bands that the user has fixed.
    """
    if isinstance(source, np.ndarray):
        return as_bgr(source, rules)
    if isinstance(source, Image.Image):
        return _from_pillow(source, rules)
    if isinstance(source, Encoded):
        return _from_bytes(source, rules)
    if isinstance(source, str | os.PathLike):
        return _from_file(Path(source), rules)
    raise AerodetError(
        f"an image is a path, encoded bytes, a PIL image or a NumPy array, not a {type(source).__name__}"
    )


def size_of(image: np.ndarray | Raster) -> tuple[int, int]:
    """Return the width and height of what `load_image` gave."""
    return (image.width, image.height) if isinstance(image, Raster) else (image.shape[1], image.shape[0])
