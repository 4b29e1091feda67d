"""From images to boxes, around any runtime: scaling, tiles, batches, suppression and merging."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from aerodet.errors import AerodetError
from aerodet.inference.runtimes import Runtime
from aerodet.inference.tiles import merge, windows
from aerodet.media.images import SIZE_DIVISOR, network_input, require_network_size
from aerodet.ops.nms import Found, Selection, into_image, select

OVERLAP = 0.2


@dataclass
class Predictor:
    """Whole frames are scaled to `size`. Tiles are scaled to `tile_size`, or keep their own pixels."""

    runtime: Runtime
    rules: Selection
    size: int
    tile: int | None = None
    overlap: float = OVERLAP
    tile_size: int | None = None

    def __post_init__(self) -> None:
        require_network_size("size", self.size)
        if self.tile:
            require_network_size("tile", self.tile)
        if not 0.05 <= self.overlap <= 0.5:
            raise AerodetError(f"overlap must be from 0.05 to 0.5, not {self.overlap}")

    @property
    def frames_per_batch(self) -> int:
        return 1 if self.tile else max(self.runtime.pixels_per_batch // self.size**2, 1)

    def __call__(self, images: Sequence[np.ndarray]) -> list[Found]:
        if self.tile:
            return [self._tiled(image, self.tile) for image in images]
        return list(self._detect((image, self.size) for image in images))

    def _tiled(self, image: np.ndarray, tile: int) -> Found:
        views = windows(image.shape[1], image.shape[0], tile, self.overlap)
        zoom = (self.tile_size or tile) / tile
        crops = (image[y1:y2, x1:x2] for x1, y1, x2, y2 in views[: max(len(views) - 1, 1)])
        inputs = [(crop, max(round(max(crop.shape[:2]) * zoom), SIZE_DIVISOR)) for crop in crops]
        seen = self._detect(inputs + [(image, self.size)] * (len(views) > 1))
        placed = [
            f._replace(boxes=f.boxes + np.tile(view[:2], 2).astype(np.float32)) for f, view in zip(seen, views)
        ]
        return merge(placed, views, tile, self.overlap)

    def _detect(self, inputs: Iterable[tuple[np.ndarray, int]]) -> Iterator[Found]:
        """Images with their sizes for the network. Only equal shapes share a batch, so padding never varies."""
        batch: list[tuple[np.ndarray, tuple[float, float], tuple[int, ...]]] = []
        for image, size in inputs:
            fitted, scale = network_input(image, size)
            full = (len(batch) + 1) * fitted.size // 3 > self.runtime.pixels_per_batch
            if batch and (full or fitted.shape != batch[0][0].shape):
                yield from self._run(batch)
                batch = []
            batch.append((fitted, scale, image.shape[1::-1]))
        yield from self._run(batch) if batch else ()

    def _run(self, batch: list) -> list[Found]:
        outputs = self.runtime(np.stack([fitted for fitted, _, _ in batch]), self.rules.conf)
        return [
            into_image(select(*output, self.rules), scale, size)
            for output, (_, scale, size) in zip(outputs, batch)
        ]
