"""Decoded images at training size, in memory that loader workers and ranks share."""

import mmap
import os
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from aerodet.datasets.disk_cache import DiskCache
from aerodet.datasets.record_images import read_fitted_image
from aerodet.datasets.records import Record
from aerodet.errors import AerodetError
from aerodet.media.images import fitted_size
from aerodet.media.rasters import Window


def _affordable(limit: int, sharers: int) -> int:
    """At most a quarter of the machine's or container's memory, divided among `sharers`."""
    if not hasattr(os, "sysconf"):
        return 0
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if os.path.exists(cap := "/sys/fs/cgroup/memory.max"):
        with open(cap) as file:
            text = file.read().strip()
        memory = min(memory, int(text)) if text.isdigit() else memory
    return min(limit, memory // 4 // sharers)


class ImageCache:
    """Keeps the first images that fit in `limit` bytes, each from its first use until its file changes.

    Their long side is scaled to `size`; with None they stay as they are. The others go into a `DiskCache` of
    `disk_limit` bytes.
    """

    def __init__(self, records: Sequence[Record], size: int | None, limit: int, disk_limit: int = 0) -> None:
        self.records, self.size = records, size
        self.shapes = [(*fitted_size(r.width, r.height, size or r.long_side)[::-1], 3) for r in records]
        self.ends = np.prod(self.shapes, axis=1).cumsum()
        self.limit, self.disk_limit = limit, disk_limit
        self.local_ranks = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        self._hold(_affordable(limit, self.local_ranks))

    def _hold(self, room: int, file: int = -1) -> None:
        """In the memory of an open `file`, or else in new memory."""
        self.held = int(np.searchsorted(self.ends, room, side="right"))
        self.disk = DiskCache(self.shapes[self.held :], self.disk_limit, self.local_ranks)
        if self.held:
            size = 8 * self.held + int(self.ends[self.held - 1])
            if file >= 0:
                os.ftruncate(file, size)
            memory = mmap.mmap(file, size)
            self.stamps = np.frombuffer(memory, np.int64, self.held)
            self.pixels = np.frombuffer(memory, np.uint8, offset=8 * self.held)

    def share(self, gather: Callable[[Any], list]) -> None:
        """Move into one block for all ranks of this machine, on Linux. Every rank must call this.

        `gather` gives the values that all ranks pass to it. The block has no path, so a killed run leaves nothing.
        """
        if not hasattr(os, "memfd_create"):
            return
        name = f"aerodet-{secrets.token_hex(8)}"
        with open(os.memfd_create(name), "rb") as own:
            offers = gather((f"/proc/{os.getpid()}/fd/{own.fileno()}", name, _affordable(self.limit, 1)))
            for path, name, room in offers:  # the first that is on this machine
                with suppress(OSError):
                    if name in os.readlink(path):
                        with open(path, "r+b") as block:
                            self._hold(room, block.fileno())
                        break
            gather(None)  # keep it open until all have it

    def __reduce__(self) -> tuple:
        return ImageCache, (self.records, self.size, 0, self.disk_limit // 8)  # a spawned worker shares neither

    def _decode(self, index: int) -> np.ndarray:
        return read_fitted_image(self.records[index], max(self.shapes[index][:2]))

    def window(self, index: int, window: Window) -> np.ndarray:
        """Return that part of an image. Callers must not write to it."""
        left, top, right, bottom = window
        try:
            status = self.records[index].path.stat()
        except OSError as error:
            raise AerodetError(f"{self.records[index].path}: {error.strerror}") from None
        stamp = hash((status.st_mtime_ns, status.st_size))
        if index >= self.held:
            if self.disk.holds(index - self.held, stamp):
                return self.disk.read(index - self.held, window)
            image = self._decode(index)
            self.disk.store(index - self.held, stamp, image)
            return image[top:bottom, left:right]
        shape, end = self.shapes[index], self.ends[index]
        slot = self.pixels[end - shape[0] * shape[1] * 3 : end].reshape(shape)
        if self.stamps[index] != stamp:  # two workers may both fill a slot, with the same bytes
            slot[:] = self._decode(index)
            self.stamps[index] = stamp
        return slot[top:bottom, left:right]
