"""From images to boxes, around any runtime: scaling, tiles, batches, suppression and merging."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from aerodet.errors import AerodetError
from aerodet.inference.runtimes import Runtime, SelectingRuntime
from aerodet.inference.tiles import merge, windows
from aerodet.media.images import SIZE_DIVISOR, network_input, require_network_size
from aerodet.ops.nms import Found, Selection, into_image, select, unite

OVERLAP = 0.2


@dataclass
class Predictor:
    """Whole frames are scaled to `size`. Tiles are scaled to `tile_size`, or keep their own pixels.

    With `mirror`, each frame or tile also runs mirrored, and the two results are united under `rules`.
    """

    runtime: Runtime
    rules: Selection
    size: int
    tile: int | None = None
    overlap: float = OVERLAP
    tile_size: int | None = None
    mirror: bool = False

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
        if len(views) > 1:
            inputs.append((image, self.size))
        seen = self._detect(inputs)
        placed = [
            f._replace(boxes=f.boxes + np.tile(view[:2], 2).astype(np.float32)) for f, view in zip(seen, views)
        ]
        return merge(placed, views, tile, self.overlap)

    def _detect(self, inputs: Iterable[tuple[np.ndarray, int]]) -> Iterator[Found]:
        """The detections in each image, which comes with its size for the network."""
        if not self.mirror:
            yield from self._in_batches(inputs)
            return
        inputs = list(inputs)
        seen = self._in_batches((view, size) for image, size in inputs for view in (image, cv2.flip(image, 1)))
        for image, _ in inputs:
            plain, mirrored = next(seen), next(seen)
            boxes = mirrored.boxes.copy()
            boxes[:, [0, 2]] = image.shape[1] - mirrored.boxes[:, [2, 0]]
            yield unite([plain, mirrored._replace(boxes=boxes)], self.rules)

    def _in_batches(self, inputs: Iterable[tuple[np.ndarray, int]]) -> Iterator[Found]:
        """Only equal shapes share a batch, so padding never varies."""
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
        images = np.stack([fitted for fitted, _, _ in batch])
        if isinstance(self.runtime, SelectingRuntime):
            selected = self.runtime.select(images, self.rules)
        else:
            selected = [select(*output, self.rules) for output in self.runtime(images, self.rules.conf)]
        return [into_image(found, scale, size) for found, (_, scale, size) in zip(selected, batch)]
