"""The Python interface to a trained model."""

import difflib
import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NoReturn, overload

import numpy as np

from aerodet.errors import AerodetError
from aerodet.inference.finder import Finder
from aerodet.inference.footage import Footage
from aerodet.inference.loading import is_exported, load_runtime
from aerodet.inference.predictor import Predictor
from aerodet.inference.result import Origin, Result
from aerodet.inference.streams import batched, read_ahead
from aerodet.media.inputs import ImageSource, load_image
from aerodet.media.pixels import pixel_rules
from aerodet.media.rasters import Raster
from aerodet.ops.nms import Selection
from aerodet.spec.model import ModelSpec
from aerodet.trees import listed

DEFAULT_CONF = 0.25  # for a model that stores no threshold
# What other libraries call the same settings, where the nearest spelling would mislead.
_ELSEWHERE = dict(imgsz="size", score_thr="conf", threshold="conf", confidence="conf", fp16="half")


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


def _checked_conf(conf: float) -> float:
    if not 0 <= conf <= 1:
        raise AerodetError(f"conf must be from 0 to 1, not {conf}")
    return conf


def _threshold(info: ModelSpec, given: float | None, as_tested: bool) -> tuple[float, str]:
    """The lowest score to keep, and in a few words where it comes from."""
    if given is not None:
        return given, "as given"
    if as_tested:
        return info.test_conf, "as in testing"
    if info.conf is not None:
        return info.conf, "the threshold that the model stores"
    return DEFAULT_CONF, "the default, as the model stores no threshold"


class Detector:
    """`Detector("best.pth")("frame.jpg")` gives a `Result`, and a list of images a list of them.

    Args:
        model: A checkpoint, or what `aerodet export` made of one.
        conf: The lowest score to keep; by default the threshold that the model stores, or else 0.25.
        classes: The names to keep; by default all.
        merge: New classes, each with the model's own that it joins, such as `dict(vehicle=["car", "van"])`.
        size: The long side that the network sees; by default it is chosen for each image.
        tile: Look at tiles of this many pixels, or with 0 at none; by default it is chosen for each image.
        overlap: The share of a tile's side that the next one covers too; by default the model's.
        pixel_range: The two values that become black and white; by default the model's, or else each image's.
        bands: The bands of red, green and blue, or one of grey, counted from 1; by default the model's.
        device: "cpu", "cuda" or "cuda:N"; by default a GPU if there is one.
        half: Run a checkpoint's network in 16-bit floats, if the device has instructions for them.
        config: For a checkpoint that carries none, a config. For a model with parts of your own, a config
            that imports them, or the name or file of their module.
        as_tested: Give the boxes that `aerodet test` scores, where one object may have several classes.

    Attributes:
        classes: The model's class names, after `merge`.
        conf: The lowest score that is kept.
        conf_origin: Where that comes from, in a few words.
    """

    def __init__(
        self,
        model: str | Path,
        *,
        conf: float | None = None,
        classes: Sequence[str] | None = None,
        merge: Mapping[str, Sequence[str]] | None = None,
        size: int | None = None,
        tile: int | None = None,
        overlap: float | None = None,
        pixel_range: Sequence[float] | None = None,
        bands: Sequence[int] | int | None = None,
        device: str | None = None,
        config: str | Path | None = None,
        half: bool = False,
        as_tested: bool = False,
        **unknown_keywords: object,
    ) -> None:
        for name in unknown_keywords:
            _refuse_keyword(name)
        if conf is not None:
            _checked_conf(conf)
        if config is not None and is_exported(model):
            raise AerodetError(f"{model}: --config has no effect on an export, which carries all it needs")
        chosen = pixel_rules(pixel_range, bands)
        runtime = load_runtime(model, config, device, half, merge)
        info = runtime.info
        self.classes = tuple(info.classes)
        wanted = listed(classes) or self.classes
        if unknown := [name for name in wanted if name not in self.classes]:
            raise AerodetError(f"{model}: has no class {unknown[0]!r}, only {', '.join(self.classes)}")
        self.pixel_rules = pixel_rules(chosen.range or info.pixel_range, chosen.bands or info.bands)
        self.conf, self.conf_origin = _threshold(info, conf, as_tested)
        size_for(model, info.size, size)  # to refuse by name a model that needs a size
        is_untiled = tile == 0 or (size is not None and not (tile or info.tile))
        if overlap is not None and is_untiled:
            raise AerodetError("--overlap has no effect without tiles: give --tile too, or leave it out")
        rules = info.for_scoring if as_tested else Selection(self.conf, info.iou)
        self.predictor = Predictor(
            runtime, rules, size, tile, overlap, scale_tiles=not as_tested, one_box=not as_tested
        )
        self._finder = Finder(self.predictor, self.classes, np.isin(self.classes, wanted), as_tested)

    def _conf(self, given: float | None) -> float:
        return self.conf if given is None else _checked_conf(given)

    @overload
    def __call__(self, source: ImageSource, conf: float | None = None) -> Result: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, source: Iterable[ImageSource], conf: float | None = None) -> list[Result]: ...
    def __call__(
        self, source: ImageSource | Iterable[ImageSource], conf: float | None = None
    ) -> Result | list[Result]:
        """Return the detections in an image, or in each of several.

        Args:
            source: A path, the bytes of an image file, a PIL image or a BGR array; or a list of these.
            conf: The lowest score to keep, for this call alone.
        """
        threshold = self._conf(conf)
        if isinstance(source, ImageSource) or not isinstance(source, Iterable):
            return self._detect_loaded([self._load(source)], threshold)[0]
        batches = batched(read_ahead(map(self._load, source)), self.predictor.frames_per_batch)
        return [result for batch in batches for result in self._detect_loaded(batch, threshold)]

    def _load(self, source: ImageSource) -> tuple[np.ndarray | Raster, Origin]:
        return load_image(source, self.pixel_rules), Origin(source, self.pixel_rules)

    def _detect_loaded(self, batch: Sequence[tuple[np.ndarray | Raster, Origin]], conf: float) -> list[Result]:
        with ExitStack() as stack:
            images = [stack.enter_context(image) if isinstance(image, Raster) else image for image, _ in batch]
            results = self._finder(images, conf)
        return [replace(result, origin=origin) for result, (_, origin) in zip(results, batch)]

    def detect(self, images: Sequence[np.ndarray | Raster]) -> list[Result]:
        """Return a result for each 8-bit BGR array or open raster, taken as it is, without the pixel rules."""
        return self._finder(images, self.conf)

    def footage(self, video: str | Path) -> Footage:
        """Return a video file made ready for this detector, for callers that also need its frames' timing."""
        return Footage(Path(video), self.pixel_rules, self._finder)

    def stream(self, video: str | Path, conf: float | None = None, images: bool = True) -> Iterator[Result]:
        """Yield a result for each frame of a video file, as it is decoded.

        Args:
            video: Any file that FFmpeg plays. If it is damaged, the error is raised after its last frame.
            conf: The lowest score to keep, for this call alone.
            images: Whether each result holds its frame, as `image`.
        """
        footage = self.footage(video)
        for frame, result in footage.detect(self._conf(conf)):
            yield replace(result, image=frame.image) if images else result
        if footage.fault:
            raise footage.fault

    def track(
        self, video: str | Path, conf: float | None = None, images: bool = True, every_frame: bool = False
    ) -> Iterator[Result]:
        """Yield what `stream` does, with the `ids` of the objects, each of which keeps one class.

        The first result comes once the whole video has been looked at. An object counts if it scores above `conf`
        in enough of its frames, and then has its weaker boxes too. The network looks at up to 16 frames a
        second, and boxes are interpolated in the others, unless `every_frame` is set.
        """
        if self._finder.as_tested:
            raise AerodetError("tracking needs one box for each object, so it does not go with as_tested")
        footage = self.footage(video)
        results = footage.track(self._conf(conf), every_frame)
        if images:
            yield from (replace(result, image=frame.image) for frame, result in footage.with_frames(results))
        else:
            yield from results
        if footage.fault:
            raise footage.fault
