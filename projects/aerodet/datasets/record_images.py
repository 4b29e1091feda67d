"""The pixels that a record's labels belong to."""

import cv2
import numpy as np

from aerodet.datasets.records import Record
from aerodet.errors import AerodetError
from aerodet.media.images import fit, fitted_size, image_size, read_image

# Pixels that were averaged in decoding would be blurred by averaging them again over less than this.
_MIN_AVERAGING_STEP = 1.4


def read_record_image(record: Record) -> np.ndarray:
    """Return a record's image as 8-bit BGR. One that is not of the size that its labels are for is refused."""
    image = read_image(record.path, record.pixel_rules)
    if record.window:
        left, top, right, bottom = record.window
        image = np.ascontiguousarray(image[top:bottom, left:right])
    if image.shape[:2] != (record.height, record.width):
        sizes = f"{image.shape[1]}×{image.shape[0]}, but its labels are for {record.width}×{record.height}"
        raise AerodetError(f"{record.path}: is {sizes}")
    return image


def _decoding_shrink(record: Record, size: int) -> int:
    """The most that the decoder may shrink the image by. It must divide both sides, or boxes would shift."""
    for shrink in (4, 2):
        divides = record.width % shrink == 0 and record.height % shrink == 0
        if divides and not record.window and record.long_side >= shrink * size:
            return shrink
    return 1


def read_fitted_image(record: Record, size: int) -> np.ndarray:
    """Return a record's image with its long side at `size`. A much larger JPEG is shrunk as it is decoded."""
    shrink = _decoding_shrink(record, size)
    if shrink == 1 or image_size(record.path) != (record.width, record.height):
        return fit(read_record_image(record), size)  # which refuses a file of another size
    image = read_image(record.path, record.pixel_rules, shrink)
    height, width = image.shape[:2]
    if width < record.width and max(width, height) < _MIN_AVERAGING_STEP * size:
        return cv2.resize(image, fitted_size(width, height, size), interpolation=cv2.INTER_CUBIC)
    return fit(image, size)
