"""From images to boxes, around any runtime: scaling, tiles, batches, suppression and merging."""

from collections.abc import Iterable, Iterator, Sequence

import cv2
import numpy as np

from aerodet.errors import AerodetError
from aerodet.inference.plan import Plan
from aerodet.inference.runtimes import Runtime, SelectingRuntime
from aerodet.inference.tiles import merge, windows
from aerodet.media.images import SIZE_DIVISOR, network_input, require_network_size
from aerodet.media.rasters import Raster
from aerodet.ops.nms import Found, Selection, into_image, select, unite
from aerodet.ops.one_box import one_box_each

OVERLAP = 0.2

Image = np.ndarray | Raster


class Predictor:
    """`predictor(images)` gives the boxes in each image, which is an 8-bit BGR array or an open `Raster`.

    `predictor.run(images)` gives each image's `Plan` too. For a video, call `plan` on one frame and pass the
    result with every frame.

    Args:
        runtime: Runs the network. Its `info` says how the model was trained.
        rules: Which boxes to keep.
        size: The long side that the user wants the network to see; None to choose.
        tile: The side of the tiles that the user wants, or 0 for none; None to choose, or to tile as in training.
        overlap: The share of a tile's side that the next one covers too; by default the model's.
        scale_tiles: Whether a given `size` is that of each tile too, and not only of the whole image.
        mirror: Also run each view mirrored, and unite the two results.
        one_box: Drop a box that is only a second class of a better one.

    Attributes:
        size, tile: As given, or else the model's.
    """

    def __init__(
        self,
        runtime: Runtime,
        rules: Selection,
        size: int | None = None,
        tile: int | None = None,
        overlap: float | None = None,
        scale_tiles: bool | int | None = True,
        *,
        mirror: bool = False,
        one_box: bool = False,
    ) -> None:
        info = runtime.info
        self.runtime, self.rules, self.mirror, self.one_box = runtime, rules, mirror, one_box
        known_size = info.size if size is None else size
        if known_size is None:
            raise AerodetError(
                "the model's config does not tell the size that it was trained for; give it with --size "
                "(in Python, size=)"
            )
        self.size = known_size
        self.tile = info.tile if tile is None else tile
        self.overlap = info.overlap if overlap is None else overlap
        require_network_size("size", self.size)
        if self.tile:
            require_network_size("tile", self.tile)
        if not 0.05 <= self.overlap <= 0.5:
            raise AerodetError(f"overlap must be from 0.05 to 0.5, not {self.overlap}")
        tile_size = size if size and scale_tiles else self.tile
        self._plain = Plan(self.size, self.tile, tile_size or self.tile) if self.tile else Plan(self.size)

    @property
    def frames_per_batch(self) -> int:
        """How many ordinary frames are best passed in one call."""
        return 1 if self.tile else max(self.runtime.pixels_per_batch // self.size**2, 1)

    def plan(self, image: Image) -> Plan:
        """Return how `image` would be run. It depends on the model, the arguments and that image alone."""
        return self._plain

    def __call__(
        self, images: Sequence[Image], rules: Selection | None = None, plan: Plan | None = None
    ) -> list[Found]:
        """Return the detections in each image. The arguments are those of `run`."""
        return [found for _, found in self.run(images, rules, plan)]

    def run(
        self, images: Sequence[Image], rules: Selection | None = None, plan: Plan | None = None
    ) -> list[tuple[Plan, Found]]:
        """Return the plan that each image got, and its detections.

        Args:
            images: 8-bit BGR arrays, or open rasters.
            rules: Which boxes to keep, for this call alone.
            plan: How to run every image, instead of choosing for each.
        """
        rules, plan = rules or self.rules, plan or self._plain
        arrays = [image.read().image if isinstance(image, Raster) else image for image in images]
        if plan.tile:
            results = [self._tiled(image, plan, rules) for image in arrays]
        else:
            results = list(self._detect(((image, plan.size) for image in arrays), rules))
        return [(plan, found.take(one_box_each(*found)) if self.one_box else found) for found in results]

    def _tiled(self, image: np.ndarray, plan: Plan, rules: Selection) -> Found:
        views = windows(image.shape[1], image.shape[0], plan.tile, self.overlap)
        zoom = plan.tile_size / plan.tile
        crops = (image[y1:y2, x1:x2] for x1, y1, x2, y2 in views[: max(len(views) - 1, 1)])
        inputs = [(crop, max(round(max(crop.shape[:2]) * zoom), SIZE_DIVISOR)) for crop in crops]
        if len(views) > 1:
            inputs.append((image, plan.size))
        seen = self._detect(inputs, rules)
        placed = [
            f._replace(boxes=f.boxes + np.tile(view[:2], 2).astype(np.float32)) for f, view in zip(seen, views)
        ]
        return merge(placed, views, plan.tile, self.overlap)

    def _detect(self, inputs: Iterable[tuple[np.ndarray, int]], rules: Selection) -> Iterator[Found]:
        """The detections in each image, which comes with its size for the network."""
        if not self.mirror:
            yield from self._in_batches(inputs, rules)
            return
        inputs = list(inputs)
        seen = self._in_batches(
            ((view, size) for image, size in inputs for view in (image, cv2.flip(image, 1))), rules
        )
        for image, _ in inputs:
            plain, mirrored = next(seen), next(seen)
            boxes = mirrored.boxes.copy()
            boxes[:, [0, 2]] = image.shape[1] - mirrored.boxes[:, [2, 0]]
            yield unite([plain, mirrored._replace(boxes=boxes)], rules)

    def _in_batches(self, inputs: Iterable[tuple[np.ndarray, int]], rules: Selection) -> Iterator[Found]:
        """Only equal shapes share a batch, so padding never varies."""
        batch: list[tuple[np.ndarray, tuple[float, float], tuple[int, ...]]] = []
        for image, size in inputs:
            fitted, scale = network_input(image, size)
            full = (len(batch) + 1) * fitted.size // 3 > self.runtime.pixels_per_batch
            if batch and (full or fitted.shape != batch[0][0].shape):
                yield from self._run(batch, rules)
                batch = []
            batch.append((fitted, scale, image.shape[1::-1]))
        yield from self._run(batch, rules) if batch else ()

    def _run(self, batch: list, rules: Selection) -> list[Found]:
        images = np.stack([fitted for fitted, _, _ in batch])
        if isinstance(self.runtime, SelectingRuntime):
            selected = self.runtime.select(images, rules)
        else:
            selected = [select(*output, rules) for output in self.runtime(images, rules.conf)]
        return [into_image(found, scale, size) for found, (_, scale, size) in zip(selected, batch)]
