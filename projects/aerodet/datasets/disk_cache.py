"""Decoded images in a nameless file, from which a window is read without the rest of its image."""

import mmap
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from aerodet.media.rasters import Window

TILE = 64  # an image is stored as squares of this side, row by row, so that a window takes few reads
_TILE_BYTES = TILE * TILE * 3


def _folder() -> Path:
    """Not the folder for temporary files, which is often memory."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")


class DiskCache:
    """Has room for the first of the images with these (height, width, 3) `shapes` that fit in `limit` bytes.

    It takes at most half of the free disk, which `sharers` processes divide. Forked workers share it, and the
    system removes its file when the last of them ends, even by a kill.
    """

    def __init__(self, shapes: Sequence[tuple[int, ...]], limit: int, sharers: int = 1) -> None:
        self.grids = [(-(-height // TILE), -(-width // TILE)) for height, width, _ in shapes]
        self.starts = np.cumsum([0, *(rows * columns * _TILE_BYTES for rows, columns in self.grids)]).tolist()
        self.held = 0
        if not shapes or not limit or not hasattr(os, "pread"):
            return
        try:
            _folder().mkdir(parents=True, exist_ok=True)
            self.file = tempfile.TemporaryFile(dir=_folder(), buffering=0)  # noqa: SIM115
        except (OSError, RuntimeError):  # without a home that can be written, images are decoded each time
            return
        room = min(limit, shutil.disk_usage(_folder()).free // 2 // sharers)
        self.held = int(np.searchsorted(self.starts[1:], room, side="right"))
        self.stamps = np.frombuffer(mmap.mmap(-1, 8 * len(shapes)), np.int64)

    def holds(self, index: int, stamp: int) -> bool:
        """Return whether that image is stored, from the version of its file that `stamp` stands for."""
        return index < self.held and self.stamps[index] == stamp

    def store(self, index: int, stamp: int, image: np.ndarray) -> None:
        """Keep `image` if there is room. Two workers may both store it, with the same bytes."""
        if index >= self.held:
            return
        rows, columns = self.grids[index]
        strip = np.zeros((TILE, columns * TILE, 3), np.uint8)
        for row in range(rows):
            part = image[row * TILE : (row + 1) * TILE]
            strip[: len(part), : part.shape[1]] = part
            tiles = strip.reshape(TILE, columns, TILE * 3).swapaxes(0, 1).tobytes()
            try:
                written = os.pwrite(self.file.fileno(), tiles, self.starts[index] + row * len(tiles))
            except OSError:
                written = 0
            if written < len(tiles):  # something else has filled the disk
                self.held = index
                return
        self.stamps[index] = stamp

    def read(self, index: int, window: Window) -> np.ndarray:
        """Return that part of a stored image."""
        left, top, right, bottom = window
        first, count = left // TILE, (right - 1) // TILE - left // TILE + 1
        rows, columns = range(top // TILE, (bottom - 1) // TILE + 1), self.grids[index][1]
        places = (self.starts[index] + (row * columns + first) * _TILE_BYTES for row in rows)
        data = b"".join(os.pread(self.file.fileno(), count * _TILE_BYTES, place) for place in places)
        tiles = np.frombuffer(data, np.uint8).reshape(len(rows), count, TILE, TILE * 3)
        pixels = tiles.swapaxes(1, 2).reshape(len(rows) * TILE, count * TILE, 3)
        x, y = left % TILE, top % TILE
        return pixels[y : y + bottom - top, x : x + right - left]
