"""The pixels that a record's labels belong to."""

import numpy as np

from aerodet.datasets.records import Record
from aerodet.errors import AerodetError
from aerodet.media.images import read_image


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
