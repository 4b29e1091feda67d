"""The Python interface to a trained model."""

import difflib
import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, overload

import numpy as np

from aerodet.errors import AerodetError
from aerodet.inference.loading import is_exported, load_runtime
from aerodet.inference.predictor import Predictor
from aerodet.inference.streams import batched, read_ahead
from aerodet.media.images import as_bgr, read_image
from aerodet.media.pixels import pixel_rules
from aerodet.ops.nms import Found, Selection
from aerodet.trees import listed

Image = str | Path | np.ndarray
# What other libraries call the same settings, where the nearest spelling would mislead.
_ELSEWHERE = dict(imgsz="size", score_thr="conf", threshold="conf", confidence="conf", fp16="half")


@dataclass
class Result:
    """One image's detections, best first. Boxes are (N, 4) as x1, y1, x2, y2 in its own pixels."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray  # places in the detector's `classes`
    names: list[str]  # of each detection's class


def _refuse_keyword(name: str) -> NoReturn:
    parameters = inspect.signature(Detector).parameters.values()
    known = [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]
    close = [_ELSEWHERE[name]] if name in _ELSEWHERE else difflib.get_close_matches(name, known, n=1, cutoff=0.5)
    hint = f"did you mean {close[0]!r}? It" if close else "it"
    raise AerodetError(f"Detector has no argument {name!r}; {hint} takes {', '.join(known)}")


def size_for(model: str | Path, trained: int | None, chosen: int | None) -> int:
    """Return the long side that `model` is to see: the `chosen` one, or else the one it was `trained` for."""
    size = trained if chosen is None else chosen
    if size is None:
        raise AerodetError(
            f"{model}: its config does not tell the size that it was trained for; give it with --size "
            "(in Python, size=)"
        )
    return size


class Detector:
    """`Detector("best.pth")("frame.jpg")` gives a `Result`, and a list of paths or BGR arrays a list of them.

    Args:
        model: A checkpoint, or what `aerodet export` made of one.
        conf: The lowest score to keep.
        classes: The names to keep; by default all.
        size: The long side that the network sees; by default the one it was trained for, and a tile's own.
        tile: Also look at tiles of this many pixels. By default as the model was trained; 0 turns tiles off.
        overlap: The share of a tile's side that the next one covers too; by default the model's.
        pixel_range: The two values that become black and white; by default the model's, or else each image's.
        bands: The bands of red, green and blue, or one of grey, counted from 1; by default the model's.
        device: "cpu", "cuda" or "cuda:N"; by default a GPU if there is one.
        half: Run a checkpoint's network in 16-bit floats, if the device has instructions for them.
        config: For a checkpoint that carries none, a config. For a model with parts of your own, a config
            that imports them, or the name or file of their module.
    """

    def __init__(
        self,
        model: str | Path,
        *,
        conf: float = 0.25,
        classes: Sequence[str] | None = None,
        size: int | None = None,
        tile: int | None = None,
        overlap: float | None = None,
        pixel_range: Sequence[float] | None = None,
        bands: Sequence[int] | int | None = None,
        device: str | None = None,
        config: str | Path | None = None,
        half: bool = False,
        **unknown_keywords: object,
    ) -> None:
        for name in unknown_keywords:
            _refuse_keyword(name)
        if not 0 <= conf <= 1:
            raise AerodetError(f"conf must be from 0 to 1, not {conf}")
        if config is not None and is_exported(model):
            raise AerodetError(f"{model}: --config has no effect on an export, which carries all it needs")
        chosen = pixel_rules(pixel_range, bands)
        runtime = load_runtime(model, config, device, half)
        info = runtime.info
        self.classes = tuple(info.classes)
        wanted = listed(classes) or self.classes
        if unknown := [name for name in wanted if name not in self.classes]:
            raise AerodetError(f"{model}: has no class {unknown[0]!r}, only {', '.join(self.classes)}")
        self._wanted = np.isin(self.classes, wanted)
        self.pixel_rules = pixel_rules(chosen.range or info.pixel_range, chosen.bands or info.bands)
        tile = info.tile if tile is None else tile
        if overlap is not None and not tile:
            raise AerodetError("--overlap has no effect without tiles: give --tile too, or leave it out")
        self.predictor = Predictor(
            runtime,
            Selection(conf, info.iou),
            size_for(model, info.size, size),
            tile,
            info.overlap if overlap is None else overlap,
            size,
        )

    @overload
    def __call__(self, source: Image) -> Result: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, source: Sequence[Image]) -> list[Result]: ...
    def __call__(self, source: Image | Sequence[Image]) -> Result | list[Result]:
        if isinstance(source, str | Path | np.ndarray):
            return self.detect([self._load(source)])[0]
        images = read_ahead(map(self._load, source))
        return [
            result for batch in batched(images, self.predictor.frames_per_batch) for result in self.detect(batch)
        ]

    def _load(self, source: Image) -> np.ndarray:
        if isinstance(source, np.ndarray):
            return as_bgr(source, self.pixel_rules)
        return read_image(source, self.pixel_rules)

    def detect(self, images: Sequence[np.ndarray]) -> list[Result]:
        """Return a result for each 8-bit BGR array. They are taken as they are, without the pixel rules."""
        return [self._result(found.take(self._wanted[found.labels])) for found in self.predictor(images)]

    def _result(self, found: Found) -> Result:
        return Result(*found, [self.classes[label] for label in found.labels.tolist()])
