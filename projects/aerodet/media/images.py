"""Images as 8-bit BGR arrays, upright by their EXIF orientation. Everything reads them through here."""

import threading
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from aerodet.errors import AerodetError
from aerodet.files import atomic_write, list_files
from aerodet.media.pixels import AUTOMATIC, PixelRules

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")
PAD_VALUE = 114
SIZE_DIVISOR = 32
MAX_NETWORK_SIZE = 8192
MAX_PIXELS, MAX_SIDE = 10**9, 65_000
_HUGE_FILE = 100 << 20
_EXIF_ORIENTATION = 0x0112
_UNDECODABLE = "cannot decode the image: it is corrupt, cut short or not an image"
_PILLOW_LIMIT = threading.Lock()


def list_images(folder: Path) -> list[Path]:
    return list_files(folder, IMAGE_SUFFIXES)


def read_image(path: str | Path, rules: PixelRules = AUTOMATIC) -> np.ndarray:
    image_size(Path(path))  # refuses what is too large before decoding it
    # `imread` spares a huge file's bytes in memory, but would fill a cut JPEG with grey.
    if Path(path).stat().st_size > _HUGE_FILE and Path(path).suffix.lower() not in (".jpg", ".jpeg"):
        image = cv2.imread(str(path), cv2.IMREAD_COLOR)
    else:
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    if image is None:
        raise AerodetError(f"{path}: {_UNDECODABLE}")
    return image


def _open_header(path: Path) -> Image.Image:
    """Pillow's own size limit is global, and lower than MAX_PIXELS."""
    with _PILLOW_LIMIT:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return Image.open(path)
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def image_size(path: Path) -> tuple[int, int]:
    """Width and height of what `read_image` returns, from the file's header alone."""
    try:
        with _open_header(path) as image:
            width, height = image.size
            # Pillow turns a TIFF's size itself. Its PNG `getexif` would decode the pixels.
            turned = image.format != "TIFF" and Image.Image.getexif(image).get(_EXIF_ORIENTATION) in (5, 6, 7, 8)
    except (OSError, ValueError, SyntaxError) as error:
        raise AerodetError(f"{path}: {getattr(error, 'strerror', None) or _UNDECODABLE}") from None
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        limits = f"{MAX_PIXELS // 10**6} megapixels and {MAX_SIDE:,} pixels a side"
        raise AerodetError(f"{path}: is {width:,} × {height:,}, beyond the limits of {limits}")
    return (height, width) if turned else (width, height)


def as_bgr(array: np.ndarray, rules: PixelRules = AUTOMATIC) -> np.ndarray:
    """A grey, BGR or BGRA array of integers or floats, as `read_image` would give it."""
    channels = array.shape[2] if array.ndim == 3 else int(array.ndim == 2)
    if array.dtype.kind not in "uif" or channels not in (1, 3, 4) or not array.size:
        raise AerodetError(
            f"an image must be integers or floats, (H, W) or (H, W, 1, 3 or 4), not {array.dtype} {array.shape}"
        )
    image = array
    if array.dtype != np.uint8 or rules.range:
        low, high = rules.range or (float(array.min()), float(array.max()))
        image = np.clip((array - low) * (255 / (high - low or 1)), 0, 255).round().astype(np.uint8)
    return (
        image
        if channels == 3
        else cv2.cvtColor(image, cv2.COLOR_GRAY2BGR if channels == 1 else cv2.COLOR_BGRA2BGR)
    )


def require_network_size(name: str, size: object) -> None:
    if not isinstance(size, int) or size % SIZE_DIVISOR or not 2 * SIZE_DIVISOR <= size <= MAX_NETWORK_SIZE:
        raise AerodetError(
            f"{name} must be a multiple of {SIZE_DIVISOR} from 64 to {MAX_NETWORK_SIZE}, not {size!r}"
        )


def write_image(path: Path, image: np.ndarray) -> None:
    encoded = cv2.imencode(path.suffix, image)[1]
    with atomic_write(path) as file:
        file.write(encoded.data)


def fitted_size(width: int, height: int, size: int) -> tuple[int, int]:
    """Width and height once the long side is `size`."""
    scale = size / max(width, height)
    return max(round(width * scale), 1), max(round(height * scale), 1)


def fit(image: np.ndarray, size: int) -> np.ndarray:
    """Scale the long side to `size`. Shrinking averages areas, since point sampling skips tiny objects."""
    height, width = image.shape[:2]
    if max(width, height) == size:
        return image
    method = cv2.INTER_AREA if max(width, height) > size else cv2.INTER_LINEAR
    return cv2.resize(image, fitted_size(width, height, size), interpolation=method)


def network_input(image: np.ndarray, size: int) -> tuple[np.ndarray, tuple[float, float]]:
    """The image fitted, then padded right and below to a multiple of 32; and its x and y scale factors."""
    fitted = fit(image, size)
    height, width = fitted.shape[:2]
    padded = cv2.copyMakeBorder(
        fitted, 0, -height % SIZE_DIVISOR, 0, -width % SIZE_DIVISOR, cv2.BORDER_CONSTANT, value=(PAD_VALUE,) * 3
    )
    return padded, (width / image.shape[1], height / image.shape[0])
