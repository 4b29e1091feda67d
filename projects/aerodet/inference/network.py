"""From pixels to boxes around any runtime: scaling, padding, batches, mirroring and suppression."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from aerodet.inference.runtimes import Runtime, SelectingRuntime
from aerodet.inference.views import View
from aerodet.media.images import network_input
from aerodet.ops.nms import Found, Selection, into_image, select, unite


@dataclass
class Network:
    """A runtime with the `rules` for its boxes. With `mirror`, each input also runs mirrored."""

    runtime: Runtime
    rules: Selection
    mirror: bool = False

    def __call__(self, inputs: Sequence[tuple[np.ndarray, int]]) -> list[Found]:
        """Return the detections in each BGR array, which comes with the long side to scale it to."""
        if not self.mirror:
            return list(self._in_batches(inputs))
        seen = self._in_batches((each, size) for image, size in inputs for each in (image, cv2.flip(image, 1)))
        united = []
        for image, _ in inputs:
            plain, mirrored = next(seen), next(seen)
            boxes = mirrored.boxes.copy()
            boxes[:, [0, 2]] = image.shape[1] - mirrored.boxes[:, [2, 0]]
            united.append(unite([plain, mirrored._replace(boxes=boxes)], self.rules))
        return united

    def on_views(self, views: Sequence[View]) -> list[Found]:
        """Return the detections in each view, in its image's pixels."""
        seen = self([(view.pixels, max(view.pixels.shape[:2])) for view in views])
        return [view.place(found) for view, found in zip(views, seen)]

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
        if batch:
            yield from self._run(batch)

    def _run(self, batch: list) -> list[Found]:
        images = np.stack([fitted for fitted, _, _ in batch])
        if isinstance(self.runtime, SelectingRuntime):
            selected = self.runtime.select(images, self.rules)
        else:
            selected = [select(*output, self.rules) for output in self.runtime(images, self.rules.conf)]
        return [into_image(found, scale, size) for found, (_, scale, size) in zip(selected, batch)]
