"""Windows of an image at the network's scale, cut alike from an array and from a raster."""

from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from aerodet.media.images import fit, fitted_size
from aerodet.media.rasters import Raster, Window
from aerodet.ops.nms import Found

Image = np.ndarray | Raster

# Up to this, a raster's window is read as it is and scaled as an array's would be, so both give the same boxes.
_MAX_PIXELS_READ_WHOLE = 1 << 23


def size_of(image: Image) -> tuple[int, int]:
    """Return the width and height of `image`."""
    return (image.width, image.height) if isinstance(image, Raster) else (image.shape[1], image.shape[0])


def scaled_side(window: Window, zoom: float) -> int:
    """Return the long side of `window` at `zoom`."""
    return max(round(max(window[2] - window[0], window[3] - window[1]) * zoom), 1)


def grid(window: Window, columns: int, rows: int) -> list[Window]:
    """Return `window` cut into equal parts, row by row."""
    xs = np.linspace(window[0], window[2], columns + 1).round().astype(int).tolist()
    ys = np.linspace(window[1], window[3], rows + 1).round().astype(int).tolist()
    return [(x1, y1, x2, y2) for y1, y2 in pairwise(ys) for x1, x2 in pairwise(xs) if x1 < x2 and y1 < y2]


def any_within(mask: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Return whether each of the (N, 4) `boxes` covers any set pixel of the (H, W) `mask`."""
    x1, y1 = np.floor(boxes[:, :2]).astype(int).T
    x2, y2 = np.minimum(np.ceil(boxes[:, 2:]).astype(int), mask.shape[::-1]).T
    sums = cv2.integral(mask.view(np.uint8))
    return sums[y2, x2] - sums[y1, x2] - sums[y2, x1] + sums[y1, x1] > 0


class View(NamedTuple):
    """A window of an image, scaled.

    Args:
        window: Left, top, right and bottom, in the image's pixels.
        pixels: What it shows, as 8-bit BGR.
        valid: Which pixels hold data, at any scale; None if all do.
    """

    window: Window
    pixels: np.ndarray
    valid: np.ndarray | None

    def place(self, found: Found) -> Found:
        """Return detections in `pixels` in the image's own pixels, without those that lie wholly on no-data."""
        extent = np.tile(self.pixels.shape[1::-1], 2)
        if self.valid is not None and len(found.boxes):
            found = found.take(any_within(self.valid, found.boxes / extent * np.tile(self.valid.shape[::-1], 2)))
        left, top, right, bottom = self.window
        boxes = found.boxes * np.tile([right - left, bottom - top], 2) / extent + np.tile([left, top], 2)
        return found._replace(boxes=boxes.astype(np.float32))


def _is_one_colour(pixels: np.ndarray) -> bool:
    if (pixels[::32, ::32] != pixels[0, 0]).any():
        return False
    return not (pixels[0] != pixels[0, 0]).any() and not (pixels != pixels[0]).any()


def read_view(image: Image, window: Window, size: int) -> View | None:
    """Return a `window` of `image` with its long side scaled to `size`; None if it is no-data or of one colour."""
    left, top, right, bottom = window
    width, height, valid = right - left, bottom - top, None
    if isinstance(image, Raster):
        scaled = fitted_size(width, height, size) if width * height > _MAX_PIXELS_READ_WHOLE else None
        pixels, valid = image.read(window, scaled)
        if not valid.any():
            return None
        if valid.all():
            valid = None
    else:
        pixels = image[top:bottom, left:right]
    return None if _is_one_colour(pixels) else View(window, fit(pixels, size), valid)
