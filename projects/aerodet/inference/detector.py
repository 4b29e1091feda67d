"""The Python interface to a trained model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import overload

import numpy as np

from aerodet.allocator import reuse_freed_memory
from aerodet.errors import AerodetError
from aerodet.inference.loading import load_runtime
from aerodet.inference.predictor import OVERLAP, Predictor
from aerodet.inference.streams import batched, read_ahead
from aerodet.media.images import as_bgr, read_image
from aerodet.ops.nms import Found, Selection
from aerodet.trees import listed

Image = str | Path | np.ndarray


@dataclass
class Result:
    """One image's detections, best first. Boxes are (N, 4) as x1, y1, x2, y2 in its own pixels."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray  # places in the detector's `classes`
    names: list[str]  # of each detection's class


def _load(source: Image) -> np.ndarray:
    return as_bgr(source) if isinstance(source, np.ndarray) else read_image(source)


class Detector:
    """`Detector("best.pth")("frame.jpg")` gives a `Result`, and a list of paths or BGR arrays a list of them.

    Args:
        model: A checkpoint, or what `aerodet export` made of one.
        classes: The names to keep; by default all.
        size: The long side that the network sees; by default the one it was trained for, and a tile's own.
        tile: Also look at tiles of this many pixels. By default as the model was trained; 0 turns tiles off.
        half: Run a checkpoint's network in 16-bit floats, if the device has instructions for them.
        config: For a checkpoint that carries none, or whose model has parts of your own.
    """

    def __init__(
        self,
        model: str | Path,
        *,
        conf: float = 0.25,
        classes: Sequence[str] | None = None,
        size: int | None = None,
        tile: int | None = None,
        overlap: float = OVERLAP,
        device: str | None = None,
        config: str | Path | None = None,
        half: bool = False,
    ) -> None:
        if not 0 <= conf <= 1:
            raise AerodetError(f"conf must be from 0 to 1, not {conf}")
        reuse_freed_memory()
        runtime = load_runtime(model, config, device, half)
        info = runtime.info
        self.classes = tuple(info.classes)
        wanted = listed(classes) or self.classes
        if unknown := [name for name in wanted if name not in self.classes]:
            raise AerodetError(f"{model}: has no class {unknown[0]!r}, only {', '.join(self.classes)}")
        self._wanted = np.isin(self.classes, wanted)
        tile = info.tile if tile is None else tile
        self.predictor = Predictor(
            runtime, Selection(conf, info.iou), info.size if size is None else size, tile, overlap, size
        )

    @overload
    def __call__(self, source: Image) -> Result: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, source: Sequence[Image]) -> list[Result]: ...
    def __call__(self, source: Image | Sequence[Image]) -> Result | list[Result]:
        if isinstance(source, str | Path | np.ndarray):
            return self.detect([_load(source)])[0]
        images = read_ahead(map(_load, source))
        return [
            result for batch in batched(images, self.predictor.frames_per_batch) for result in self.detect(batch)
        ]

    def detect(self, images: Sequence[np.ndarray]) -> list[Result]:
        """For 8-bit BGR arrays."""
        return [self._result(found.take(self._wanted[found.labels])) for found in self.predictor(images)]

    def _result(self, found: Found) -> Result:
        return Result(*found, [self.classes[label] for label in found.labels.tolist()])
