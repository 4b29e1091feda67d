"""A cheap look at a large image, which tells the tiles that are worth running from those that show nothing."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from aerodet.inference.memory import release_after_pass
from aerodet.inference.network import Network
from aerodet.inference.runtimes import Runtime
from aerodet.inference.views import Image, any_within, grid, read_view, scaled_side, size_of
from aerodet.ops.nms import Found, Selection

MIN_CONF = 0.2  # fainter boxes than this leave no reliable trace
MIN_TILES = 36

_SHRINK = 3  # without overlaps, that costs a fourteenth of what the tiles cost
_TRACE = 0.05  # the score that counts as a trace of an object
_STRIP = (1920, 224)  # in the network's pixels. Low strips suit a TIFF that is stored row by row.
_CELL = 32  # of the marks, in the pixels of a scaled tile
_MIN_BOXES, _MIN_TRACED_SHARE = 20, 0.8


@dataclass
class Marks:
    """The cells of an image that hold a box, or lie next to one.

    Args:
        cells: (rows, columns), 1 where marked.
        side: Of a cell, in the image's pixels.
    """

    cells: np.ndarray
    side: float

    @classmethod
    def around(cls, boxes: np.ndarray, image_size: tuple[int, int], zoom: float) -> "Marks":
        """Return the marks around the centres of (N, 4) `boxes`, for tiles that are run at `zoom`."""
        side = _CELL / zoom
        cells = np.zeros((int(image_size[1] / side) + 2, int(image_size[0] / side) + 2), np.uint8)
        x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2 / side).astype(int).T
        cells[y, x] = 1
        return cls(cv2.dilate(cells, np.ones((3, 3), np.uint8)), side)

    def touch(self, boxes: np.ndarray) -> np.ndarray:
        """Return which of the (N, 4) boxes or windows cover a marked cell."""
        return any_within(self.cells, boxes / self.side)

    def foretold(self, found: Found) -> bool:
        """Return whether enough boxes were `found` at the marks to trust that the first look sees such objects."""
        return len(found.boxes) >= _MIN_BOXES and self.touch(found.boxes).mean() >= _MIN_TRACED_SHARE


def look_first(runtime: Runtime, image: Image, zoom: float) -> Marks:
    """Return where `image` shows any trace of an object at a third of `zoom`."""
    network = Network(runtime, Selection(_TRACE, runtime.info.iou))
    (width, height), low = size_of(image), zoom / _SHRINK
    strips = grid((0, 0, width, height), math.ceil(width * low / _STRIP[0]), math.ceil(height * low / _STRIP[1]))
    traces = [Found.none().boxes]
    for strip in strips:
        if view := read_view(image, strip, scaled_side(strip, low)):
            traces.append(network.on_views([view])[0].boxes)
    release_after_pass(image)
    return Marks.around(np.concatenate(traces), (width, height), zoom)
