"""Images as 8-bit BGR arrays, upright by their EXIF orientation. Everything reads them through here."""

import struct
import threading
from pathlib import Path
from typing import BinaryIO, NamedTuple

import cv2
import numpy as np
from PIL import Image

from aerodet.errors import AerodetError
from aerodet.files import atomic_write, list_files
from aerodet.media.jpeg import decode_jpeg
from aerodet.media.orientation import ORIENTATION_TAG, Orientation
from aerodet.media.pixels import AUTOMATIC, PixelRules, require_bands
from aerodet.media.rasters import MAX_PIXELS, Raster
from aerodet.media.stretch import PAD_VALUE, is_stretched, missing_pixels, sampling_step, stretched, used_range
from aerodet.media.tiff import is_tiff

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")
SIZE_DIVISOR = 32
MAX_NETWORK_SIZE = 8192
MAX_SIDE = 65_000
_HUGE_FILE = 100 << 20
_UNDECODABLE = "cannot decode the image: it is damaged, cut short or not an image"
_PILLOW_LIMIT = threading.Lock()


class _Header(NamedTuple):
    format: str | None
    size: tuple[int, int]  # once upright
    orientation: Orientation


def list_images(folder: Path) -> list[Path]:
    """Return the image files in and below `folder`."""
    return list_files(folder, IMAGE_SUFFIXES)


def read_image(path: str | Path, rules: PixelRules = AUTOMATIC, shrink: int = 1) -> np.ndarray:
    """Read a whole image.

    Args:
        path: The file. Its content decides how it is decoded, not its name.
        rules: The range and bands that the user has fixed.
        shrink: 2 or 4 allows a JPEG to come back with its sides that many times shorter.

    Returns:
        The upright (H, W, 3) uint8 BGR pixels.
    """
    path = Path(path)
    header = _read_header(path)
    if header is None:
        with Raster(path, rules) as raster:
            _require_size(path, raster.width, raster.height)
            return raster.read().image
    if header.format in ("JPEG", "MPO"):
        stored = decode_jpeg(path.read_bytes(), shrink)
    elif path.stat().st_size > _HUGE_FILE and str(path).isascii():  # `imread` spares the file's bytes in memory
        stored = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    else:
        stored = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if stored is None:
        raise AerodetError(f"{path}: {_UNDECODABLE}")
    try:
        return header.orientation.upright(as_bgr(stored, rules))
    except AerodetError as error:
        raise AerodetError(f"{path}: {error}") from None


def _open_header(file: BinaryIO) -> Image.Image:
    """Pillow's own size limit is global, and lower than MAX_PIXELS."""
    with _PILLOW_LIMIT:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return Image.open(file)
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _exif_orientation(image: Image.Image) -> Orientation:
    """From EXIF alone, as in browsers. Pillow's `getexif` would also heed XMP, and decode a PNG's pixels."""
    if "exif" not in image.info:
        return Orientation()
    exif = Image.Exif()
    try:
        exif.load(image.info["exif"])
        return Orientation.from_tag(exif.get(ORIENTATION_TAG))
    except (ValueError, SyntaxError, struct.error):  # broken notes do not spoil the picture
        return Orientation()


def _require_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        limits = f"{MAX_PIXELS // 10**6} megapixels and {MAX_SIDE:,} pixels a side"
        raise AerodetError(f"{path}: is {width:,} × {height:,}, beyond the limits of {limits}")


def _read_header(path: Path) -> _Header | None:
    """Refuses what is too large before it is decoded. A TIFF gives None, since its header is `Raster`'s."""
    try:
        with path.open("rb") as file:
            if is_tiff(file):
                return None
            image = _open_header(file)
            orientation = _exif_orientation(image)
            header = _Header(image.format, orientation.size(*image.size), orientation)
    except (OSError, ValueError, SyntaxError) as error:
        raise AerodetError(f"{path}: {getattr(error, 'strerror', None) or _UNDECODABLE}") from None
    _require_size(path, *header.size)
    return header


def image_size(path: Path) -> tuple[int, int]:
    """Return the width and height of what `read_image` gives, from the file's header alone."""
    if header := _read_header(path):
        return header.size
    with Raster(path) as raster:
        _require_size(path, raster.width, raster.height)
        return raster.width, raster.height


def _colour_channels(count: int, bands: tuple[int, ...] | None) -> list[int] | slice:
    """An index of blue, green and red, or of grey. Band 1 of a BGR array is red, as it is in the file."""
    if not bands:
        return slice(3)
    require_bands(bands, count)
    channel_of_band = (2, 1, 0, 3) if count in (3, 4) else range(count)
    return [channel_of_band[band - 1] for band in reversed(bands)]


def as_bgr(array: np.ndarray, rules: PixelRules = AUTOMATIC) -> np.ndarray:
    """Convert pixels in memory as `read_image` converts those of a file.

    Args:
        array: Grey, BGR or BGRA integers or floats, channels last; any channels if `rules` picks bands.
            NaN, and the mask of a masked array, mean no data.
        rules: The range and bands that the user has fixed.

    Returns:
        The (H, W, 3) uint8 BGR pixels; `array` itself if it already is that.
    """
    planes = array[..., None] if array.ndim == 2 else array
    count = planes.shape[2] if planes.ndim == 3 else 0
    if array.dtype.kind not in "uif" or not array.size or not count or not (rules.bands or count in (1, 3, 4)):
        raise AerodetError(
            f"an image must be integers or floats, (H, W) or (H, W, 1, 3 or 4), not {array.dtype} {array.shape}"
        )
    channels = _colour_channels(count, rules.bands)
    image = np.asarray(planes)
    if is_stretched(array.dtype, rules):
        values = image[..., channels]
        missing = missing_pixels(values)
        if np.ma.is_masked(planes):
            missing |= np.ma.getmaskarray(planes)[..., channels].any(axis=2)
        step = sampling_step(*missing.shape)
        valid = ~missing[::step, ::step]
        if count == 4 and 4 not in (rules.bands or ()) and image[::step, ::step, 3].any():
            valid &= image[::step, ::step, 3] > 0
        image = stretched(values, rules.range or used_range(values[::step, ::step][valid]), missing)
    elif rules.bands:
        image = np.ascontiguousarray(image[..., channels])
    if image.shape[2] == 3:
        return image
    return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR if image.shape[2] == 1 else cv2.COLOR_BGRA2BGR)


def require_network_size(name: str, size: object) -> None:
    """Refuse a `size` that no network takes. `name` is its flag or setting, for the message."""
    if not isinstance(size, int) or size % SIZE_DIVISOR or not 2 * SIZE_DIVISOR <= size <= MAX_NETWORK_SIZE:
        raise AerodetError(
            f"{name} must be a multiple of {SIZE_DIVISOR} from 64 to {MAX_NETWORK_SIZE}, not {size!r}"
        )


def write_image(path: Path, image: np.ndarray) -> None:
    """Save a BGR `image` atomically, in the format of the path's suffix."""
    encoded = cv2.imencode(path.suffix, image)[1]
    with atomic_write(path) as file:
        file.write(encoded.data)


def fitted_size(width: int, height: int, size: int) -> tuple[int, int]:
    """Return the width and height once the long side is `size`."""
    scale = size / max(width, height)
    return max(round(width * scale), 1), max(round(height * scale), 1)


def fit(image: np.ndarray, size: int) -> np.ndarray:
    """Return `image` with its long side scaled to `size`.

    Shrinking averages areas, since point sampling skips tiny objects.
    """
    height, width = image.shape[:2]
    if max(width, height) == size:
        return image
    method = cv2.INTER_AREA if max(width, height) > size else cv2.INTER_LINEAR
    return cv2.resize(image, fitted_size(width, height, size), interpolation=method)


def network_input(image: np.ndarray, size: int) -> tuple[np.ndarray, tuple[float, float]]:
    """Return `image` fitted to `size` and padded right and below to a multiple of 32, and its x and y scales."""
    fitted = fit(image, size)
    height, width = fitted.shape[:2]
    padded = cv2.copyMakeBorder(
        fitted, 0, -height % SIZE_DIVISOR, 0, -width % SIZE_DIVISOR, cv2.BORDER_CONSTANT, value=(PAD_VALUE,) * 3
    )
    return padded, (width / image.shape[1], height / image.shape[0])
