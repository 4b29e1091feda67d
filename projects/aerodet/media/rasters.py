"""TIFFs of any size, band count and compression, read by window as 8-bit BGR.

A window is left, top, right and bottom, in whole pixels of the upright image.
"""

import itertools
import math
import threading
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from aerodet.errors import AerodetError
from aerodet.media.pixels import AUTOMATIC, PixelRules, require_bands
from aerodet.media.stretch import Range, is_stretched, missing_pixels, sampling_step, stretched, used_range
from aerodet.media.tiff import gdal_access, open_tiff, sidecar, tiff_orientation

Window = tuple[int, int, int, int]

MAX_PIXELS = 10**9  # in one array
MAX_RASTER_SIDE = 10**6
_MAX_BLOCK_BYTES = 1 << 30
_MIN_CACHE_BYTES, _MAX_CACHE_BYTES = 64 << 20, 320 << 20
_CHUNK_WIDTH, _CHUNK_HEIGHT = 4096, 512
_MAX_REDUCTION_AT_ONCE = 256
_MAX_SCANNED_PIXELS = 1 << 26
_SPOTS_PER_SIDE, _SPOT_SIDE, _MIN_SPOTS_WITH_DATA = 16, 32, 16


class Patch(NamedTuple):
    image: np.ndarray  # (H, W, 3) uint8, BGR
    valid: np.ndarray  # (H, W) bool; false where the file has no data, is masked or is wholly transparent


def _colour_bands(dataset: Any) -> tuple[int, ...]:
    """Red, green and blue as the file names or marks them; else its first three bands, or its first."""
    marked = [meaning.name for meaning in dataset.colorinterp]
    named = [(description or "").strip().lower() for description in dataset.descriptions]
    for labels in (named, marked):
        if {"red", "green", "blue"} <= set(labels):
            return tuple(labels.index(colour) + 1 for colour in ("red", "green", "blue"))
    return (1, 2, 3) if dataset.count >= 3 and "alpha" not in marked[:3] else (1,)


def _spans(start: int, end: int, count: int, chunk: int) -> list[tuple[slice, int, int]]:
    """Cut the `count` output pixels for `start` to `end` into slices, each with its own start and end."""
    scale = (end - start) / count
    cuts = [*range(0, count, max(int(chunk / scale), 1)), count]
    return [
        (slice(first, last), start + round(first * scale), start + round(last * scale))
        for first, last in itertools.pairwise(cuts)
    ]


def _resized(patch: Patch, size: tuple[int, int]) -> Patch:
    """Shrinking averages the valid pixels alone, so that no-data does not darken their edge."""
    height, width = patch.valid.shape
    if (width, height) == size:
        return patch
    method = cv2.INTER_AREA if size[0] <= width and size[1] <= height else cv2.INTER_LINEAR
    image = cv2.resize(patch.image, size, interpolation=method)
    if patch.valid.all() or not patch.valid.any():
        return Patch(image, np.full(image.shape[:2], patch.valid[0, 0]))
    share = cv2.resize(patch.valid.astype(np.float32), size, interpolation=method)
    kept = cv2.copyTo(patch.image, patch.valid.view(np.uint8))
    sums = cv2.resize(kept.astype(np.float32), size, interpolation=method)
    edge = (share > 0) & (share < 0.999)
    image[edge] = np.rint(sums[edge] / share[edge, None]).clip(0, 255)
    return Patch(image, share > 0)


class Raster:
    """An open TIFF: `with Raster(path) as raster: image, valid = raster.read((0, 0, 640, 640))`.

    Every window is stretched alike. Threads may share a raster; each process opens its own.

    Args:
        path: A local TIFF, with or without a place on the map.
        rules: The range and bands that the user has fixed.

    Attributes:
        width: Of the upright image, in pixels.
        height: Likewise.
        bands: The numbers of the red, green and blue bands, or of the grey one.
    """

    def __init__(self, path: str | Path, rules: PixelRules = AUTOMATIC) -> None:
        self.path, self._rules, self._lock = Path(path), rules, threading.Lock()
        with gdal_access(self.path), ExitStack() as stack:
            self._dataset = dataset = stack.enter_context(open_tiff(self.path))
            self._orientation = tiff_orientation(self.path)
            self.width, self.height = self._orientation.size(dataset.width, dataset.height)
            self._require_readable()
            self.bands = rules.bands or _colour_bands(dataset)
            require_bands(self.bands, dataset.count)
            meanings = [meaning.name for meaning in dataset.colorinterp]
            alphas = [band for band, meaning in enumerate(meanings, 1) if meaning == "alpha"]
            self._alpha = next((band for band in alphas if band not in self.bands), None)
            self._has_mask = [flag.name for flag in dataset.mask_flag_enums[0]] == ["per_dataset"]
            self._inverted = dataset.get_tag_item("MINISWHITE", "IMAGE_STRUCTURE") == "YES"
            has_palette = meanings[0] == "palette" and set(self.bands) == {1} and not self._inverted
            self._palette = self._read_palette() if has_palette else None
            self._overviews = dataset.overviews(1)
            self._closing = stack.pop_all()

    def __enter__(self) -> "Raster":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._closing.close()

    def _require_readable(self) -> None:
        dataset = self._dataset
        if dataset.dtypes[0].startswith("complex"):
            raise AerodetError("holds complex numbers; save their magnitude instead")
        if max(self.width, self.height) > MAX_RASTER_SIDE:
            limit = f"{MAX_RASTER_SIDE:,} pixels a side"
            raise AerodetError(f"is {self.width:,} × {self.height:,}, beyond the limit of {limit}")
        bands_in_block = dataset.count if dataset.profile.get("interleave") == "pixel" else 1
        pixel_bytes = bands_in_block * np.dtype(dataset.dtypes[0]).itemsize
        if math.prod(dataset.block_shapes[0]) * pixel_bytes > _MAX_BLOCK_BYTES:
            raise AerodetError("is stored in blocks of more than 1 GiB; save it as a tiled TIFF")

    def _read_palette(self) -> np.ndarray:
        colours = self._dataset.colormap(1)
        return np.array([colours[index][2::-1] for index in range(len(colours))], np.uint8)

    @cached_property
    def transform(self) -> Any:
        """The `Affine` from pixel corners to map coordinates, from the TIFF or its world file; or None."""
        from affine import Affine, loadsw

        stored = self._dataset.transform
        if stored.is_identity:
            if not (world_file := sidecar(self.path, ".tfw", ".tifw", ".wld")):
                return None
            try:
                stored = loadsw(world_file.read_text(encoding="utf-8-sig"))
            except ValueError:
                raise AerodetError(f"{world_file}: must be six plain numbers, with decimal points") from None
        corners = [
            self._orientation.stored_point(x, y, self.width, self.height) for x, y in ((0, 0), (1, 0), (0, 1))
        ]
        origin, right, down = (np.array([x, y, 1]) for x, y in corners)
        matrix = np.reshape(stored, (3, 3)) @ np.column_stack([right - origin, down - origin, origin])
        return Affine(*matrix[:2].ravel().tolist())

    @cached_property
    def crs(self) -> Any:
        """The rasterio `CRS` of the map coordinates, from the TIFF or its `.prj` file; or None."""
        from rasterio.crs import CRS

        if self._dataset.crs or not (projection := sidecar(self.path, ".prj")):
            return self._dataset.crs or None
        with gdal_access(projection):
            try:
                return CRS.from_wkt(projection.read_text(encoding="utf-8-sig"))
            except ValueError:
                raise AerodetError("does not hold a coordinate system in WKT") from None

    @cached_property
    def range(self) -> Range | None:
        """The stored values that become black and white, or None if the file's colours are used as they are."""
        if self._palette is not None:
            return None
        if is_stretched(np.dtype(self._dataset.dtypes[0]), self._rules):
            return self._rules.range or used_range(self._sample())
        with self._lock, gdal_access(self.path):
            bits = self._dataset.get_tag_item("NBITS", "IMAGE_STRUCTURE", bidx=1)
        return (0.0, 2.0 ** int(bits) - 1) if bits else None

    def _cache_for(self, rows: int) -> AbstractContextManager:
        """Sizes GDAL's cache for a window of that many `rows`.

        A striped file is decoded across its whole width, so the cache keeps those rows for the next window along.
        If they cannot fit, it keeps one row of chunks.
        """
        import rasterio

        dataset, wanted = self._dataset, 0
        block_height, block_width = dataset.block_shapes[0]
        if block_width >= dataset.width:
            row_bytes = round(1.1 * dataset.width * dataset.count * np.dtype(dataset.dtypes[0]).itemsize)
            fits = (rows + 2 * block_height) * row_bytes <= _MAX_CACHE_BYTES
            wanted = ((rows if fits else _CHUNK_HEIGHT) + 2 * block_height) * row_bytes
        return rasterio.Env(GDAL_CACHEMAX=min(max(wanted, _MIN_CACHE_BYTES), _MAX_CACHE_BYTES))

    def _values(
        self, window: Window, overview: int = 1, rows: int = 0
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The (H, W, bands) values of a stored window, blue first; its missing pixels; and its valid ones.

        `rows` is the height of the larger window that it is a chunk of, if any.
        """
        left, top, right, bottom = window
        shape = (math.ceil((bottom - top) / overview), math.ceil((right - left) / overview))
        where = {"window": ((top, bottom), (left, right)), "out_shape": shape}
        with self._lock, gdal_access(self.path), self._cache_for(rows or bottom - top):
            values = np.moveaxis(self._dataset.read(self.bands[::-1], **where), 0, -1)
            missing = missing_pixels(values, self._dataset.nodata)
            valid = ~missing
            if self._alpha:
                valid &= self._dataset.read(self._alpha, **where) > 0
            if self._has_mask:
                valid &= self._dataset.read_masks(1, **where) > 0
        return values, missing, valid

    def _valid_values(self, window: Window, step: int) -> np.ndarray:
        """Those of a stored window that lie on every `step`-th row and column of the file."""
        values, _, valid = self._values(window)
        grid = np.s_[-window[1] % step :: step, -window[0] % step :: step]
        found = values[grid][valid[grid]].ravel()
        return found if self._dataset.nodata is None else found[found != self._dataset.nodata]

    def _sample(self) -> np.ndarray:
        """A large file is sampled at spots on a grid. Only if nearly all of them are blank is it read through."""
        width, height = self._dataset.width, self._dataset.height
        if width * height > _MAX_SCANNED_PIXELS:
            centres = (np.arange(_SPOTS_PER_SIDE) + 0.5) / _SPOTS_PER_SIDE
            spots = [
                self._valid_values((x, y, min(x + _SPOT_SIDE, width), min(y + _SPOT_SIDE, height)), 1)
                for y in (centres * height).astype(int).tolist()
                for x in (centres * width).astype(int).tolist()
            ]
            if sum(bool((spot != spot[:1]).any()) for spot in spots) >= _MIN_SPOTS_WITH_DATA:
                return np.concatenate(spots)
        step = sampling_step(width, height)
        parts = [
            self._valid_values((left, top, right, bottom), step)
            for _, top, bottom in _spans(0, height, height, _CHUNK_HEIGHT)
            for _, left, right in _spans(0, width, width, _CHUNK_WIDTH)
        ]
        return np.concatenate(parts)

    def _chunk(self, window: Window, overview: int, rows: int) -> Patch:
        x1, y1 = self._orientation.stored_point(*window[:2], self.width, self.height)
        x2, y2 = self._orientation.stored_point(*window[2:], self.width, self.height)
        values, missing, valid = self._values((min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)), overview, rows)
        if self._palette is not None:
            image = self._palette.take(values[..., 0], axis=0, mode="clip")
        else:
            planes = list(np.moveaxis(values, -1, 0))
            if self.range:
                planes = [stretched(plane, self.range, missing) for plane in planes]
            image = cv2.merge(planes) if len(planes) == 3 else cv2.cvtColor(planes[0], cv2.COLOR_GRAY2BGR)
        if self._inverted:
            image = cv2.bitwise_not(image)
        return Patch(self._orientation.upright(image), self._orientation.upright(valid.view(np.uint8)).view(bool))

    def read(self, window: Window | None = None, size: tuple[int, int] | None = None) -> Patch:
        """Read part of the image. Beyond the result, memory does not grow with the window.

        Args:
            window: Where to read, inside the image; by default all of it. Going row by row is fastest.
            size: The width and height to scale the window to; by default its own. Shrinking averages areas.

        Returns:
            The pixels, and which of them hold data.
        """
        left, top, right, bottom = (int(edge) for edge in window or (0, 0, self.width, self.height))
        if not (0 <= left < right <= self.width and 0 <= top < bottom <= self.height):
            raise AerodetError(f"{self.path}: the window {window} is not within {self.width} × {self.height}")
        size = (int(size[0]), int(size[1])) if size else (right - left, bottom - top)
        if min(size) < 1 or math.prod(size) > MAX_PIXELS:
            limit = f"the limit of {MAX_PIXELS // 10**6} megapixels"
            raise AerodetError(f"{self.path}: {size[0]:,} × {size[1]:,} pixels are none, or beyond {limit}")
        # Enlarging, and the rest of a reduction so strong that one pixel would outgrow a chunk, come last.
        width, height = (
            min(max(wanted, math.ceil(side / _MAX_REDUCTION_AT_ONCE)), side)
            for wanted, side in zip(size, (right - left, bottom - top))
        )
        # An overview may have been made by skipping pixels, so at least four of its pixels are averaged.
        reduction = min((right - left) / width, (bottom - top) / height)
        overview = max((factor for factor in self._overviews if 2 * factor <= reduction), default=1)
        chunks = itertools.product(
            _spans(top, bottom, height, _CHUNK_HEIGHT * overview), _spans(left, right, width, _CHUNK_WIDTH)
        )
        image, valid = np.empty((height, width, 3), np.uint8), np.empty((height, width), bool)
        for (rows, y1, y2), (columns, x1, x2) in chunks:
            part_size = (columns.stop - columns.start, rows.stop - rows.start)
            part = _resized(self._chunk((x1, y1, x2, y2), overview, bottom - top), part_size)
            image[rows, columns], valid[rows, columns] = part
        return _resized(Patch(image, valid), size)
