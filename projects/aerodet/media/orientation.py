"""The eight ways in which EXIF and TIFF say that stored pixels are to be turned."""

from typing import NamedTuple

import cv2
import numpy as np

ORIENTATION_TAG = 0x0112


class Orientation(NamedTuple):
    """The steps from stored to upright, in their order."""

    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False

    @classmethod
    def from_tag(cls, value: object) -> "Orientation":
        return cls(value in (5, 6, 7, 8), value in (2, 3, 6, 7), value in (3, 4, 7, 8))

    def size(self, width: int, height: int) -> tuple[int, int]:
        """Return the upright size of a stored one, or the reverse."""
        return (height, width) if self.transpose else (width, height)

    def upright(self, image: np.ndarray) -> np.ndarray:
        if self.transpose:
            image = cv2.transpose(image)
        if self.flip_x and self.flip_y:
            return cv2.flip(image, -1)
        if self.flip_x or self.flip_y:
            return cv2.flip(image, 1 if self.flip_x else 0)
        return image

    def stored_point(self, x: int, y: int, width: int, height: int) -> tuple[int, int]:
        """Return where a pixel corner of the upright image, of `width` by `height`, lies in the stored one."""
        return self.size(width - x if self.flip_x else x, height - y if self.flip_y else y)
