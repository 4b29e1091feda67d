"""Images as 8-bit BGR arrays, upright by their EXIF orientation. Everything reads them through here."""

import warnings
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, UnidentifiedImageError

from aerodet.errors import AerodetError
from aerodet.files import atomic_write, list_files

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")
PAD_VALUE = 114
SIZE_DIVISOR = 32
_EXIF_ORIENTATION = 0x0112


def list_images(folder: Path) -> list[Path]:
    return list_files(folder, IMAGE_SUFFIXES)


def read_image(path: str | Path) -> np.ndarray:
    try:
        data = np.fromfile(path, np.uint8)
    except OSError as error:
        raise AerodetError(f"{path}: {error.strerror}") from None
    image = cv2.imdecode(data, cv2.IMREAD_COLOR) if data.size else None
    if image is None:
        raise AerodetError(f"{path}: cannot decode the image: it is corrupt, cut short or not an image")
    return image


def image_size(path: Path) -> tuple[int, int]:
    """Width and height of what `read_image` returns, from the file's header alone."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            with Image.open(path) as image:
                width, height = image.size
                # Pillow turns a TIFF's size itself. Its PNG `getexif` would decode the pixels.
                turned = image.format != "TIFF" and Image.Image.getexif(image).get(_EXIF_ORIENTATION, 1) > 4
    except UnidentifiedImageError:
        raise AerodetError(f"{path}: cannot decode the image: it is corrupt or not an image") from None
    except (OSError, Image.DecompressionBombError) as error:
        raise AerodetError(f"{path}: cannot read the image: {getattr(error, 'strerror', None) or error}") from None
    return (height, width) if turned else (width, height)


def write_image(path: Path, image: np.ndarray) -> None:
    encoded = cv2.imencode(path.suffix, image)[1]
    with atomic_write(path) as file:
        file.write(encoded.tobytes())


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
