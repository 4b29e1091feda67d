"""Detecting on many files, with decoding, the network and writing at work together."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import numpy as np
from tqdm import tqdm

from aerodet.errors import AerodetError
from aerodet.evaluation.tables import Detections
from aerodet.inference.detector import Detector
from aerodet.inference.plan import Plan
from aerodet.inference.result import Result, count_objects
from aerodet.inference.sources import Frame, is_huge, is_video
from aerodet.inference.streams import batched, read_ahead
from aerodet.inference.writers import (
    RESULT_WRITERS,
    CountsWriter,
    CsvWriter,
    GeoJsonWriter,
    PictureWriter,
    Writer,
)
from aerodet.media.drawing import backdrop
from aerodet.media.geography import Georeference
from aerodet.media.images import read_image
from aerodet.media.inputs import is_tiff_file, load_image
from aerodet.media.rasters import Raster

OnError = Callable[[AerodetError], None]


@dataclass
class Totals:
    frames: int = 0
    objects: int = 0  # in images and tracked videos
    untracked_boxes: int = 0  # in other videos, where an object has one in every frame
    failures: set[Path] = field(default_factory=set)
    plans: set[Plan] = field(default_factory=set)


def _writer_kinds(formats: Sequence[str], pictures: bool) -> list[type[Writer]]:
    if {"visdrone", "yolo"} <= set(formats):
        raise AerodetError("the visdrone and yolo formats both write results/NAME.txt; choose one")
    known: dict[str, type[Writer]] = {**RESULT_WRITERS, "geojson": GeoJsonWriter}
    kinds: list[type[Writer]] = [*(known[name] for name in dict.fromkeys(formats)), CountsWriter]
    return [*kinds, PictureWriter] if pictures else kinds


def planned_files(
    names: dict[Path, str], formats: Sequence[str] = ("visdrone",), pictures: bool = True
) -> list[str]:
    """Return what `detect_files` writes below its folder for the same arguments, for `outputs.claim_folder`."""
    return [file for kind in _writer_kinds(formats, pictures) for file in kind.planned(names)]


def _place(path: Path) -> Georeference:
    if path.is_file() and not is_tiff_file(path):
        raise AerodetError(f"{path}: is not a georeferenced TIFF")
    with Raster(path) as raster:
        return Georeference.of(raster)


@dataclass
class _Run:
    """The ways through the three kinds of file. Each yields frames with their results."""

    detector: Detector
    names: dict[Path, str]
    pictures: bool
    track: bool
    every_frame: bool
    on_error: OnError
    on_plan: Callable[[Plan, Path], None]
    bar: tqdm
    totals: Totals = field(default_factory=Totals)

    def fail(self, path: Path, error: AerodetError) -> None:
        self.totals.failures.add(path)
        self.on_error(error)

    def advance(self, path: Path, plan: Plan | None, frames: int = 1) -> None:
        if plan and plan not in self.totals.plans:
            self.totals.plans.add(plan)
            self.on_plan(plan, path)
        self.totals.frames += frames
        self.bar.update(frames)

    def places(self) -> dict[Path, Georeference]:
        """Report the files that have no place on the map. If none has, that is the error."""
        places, errors = {}, {}
        for path in self.names:
            try:
                places[path] = _place(path)
            except AerodetError as error:
                errors[path] = error
        if not places:
            others = f" (nor for the {len(errors) - 1:,} other files)" if len(errors) > 1 else ""
            raise AerodetError(f"{next(iter(errors.values()))}; --format geojson cannot be written for it{others}")
        for path, cause in errors.items():
            self.fail(path, AerodetError(f"{cause}; it is left out of results.geojson"))
        return places

    def _decoded(self, paths: Iterable[Path]) -> Iterator[tuple[Path, np.ndarray]]:
        for path in paths:
            try:
                yield path, read_image(path, self.detector.pixel_rules)
            except AerodetError as error:
                self.fail(path, error)

    def images(self, paths: Iterable[Path]) -> Iterator[tuple[Frame, Result]]:
        for batch in batched(read_ahead(self._decoded(paths)), self.detector.predictor.frames_per_batch):
            for (path, image), result in zip(batch, self.detector.detect([image for _, image in batch])):
                self.advance(path, result.plan)
                self.totals.objects += len(result)
                yield Frame(path, self.names[path], image), result

    def huge_image(self, path: Path) -> Iterator[tuple[Frame, Result]]:
        try:
            with ExitStack() as stack:
                image = load_image(path, self.detector.pixel_rules)
                if isinstance(image, Raster):
                    stack.enter_context(image)
                (result,) = self.detector.detect([image])
                shown = backdrop(image) if self.pictures else None
        except AerodetError as error:
            self.fail(path, error)
            return
        self.advance(path, result.plan)
        self.totals.objects += len(result)
        yield Frame(path, self.names[path], shown, size=result.size), result

    def video(self, path: Path) -> Iterator[tuple[Frame, Result]]:
        footage, name, conf = self.detector.footage(path), self.names[path], self.detector.conf
        if self.track:
            results = footage.track(conf, self.every_frame, lambda count: self.advance(path, footage.plan, count))
            self.totals.objects += sum(count_objects(results).values())
            if self.pictures:
                for frame, result in footage.with_frames(results):
                    yield Frame(path, name, frame.image, result.frame, frame), result
            else:
                yield from ((Frame(path, name, None, each.frame, size=each.size), each) for each in results)
        else:
            for frame, result in read_ahead(footage.detect(conf)):
                self.advance(path, result.plan)
                self.totals.untracked_boxes += len(result)
                yield Frame(path, name, frame.image, result.frame, frame), result
        if footage.fault:
            self.fail(path, footage.fault)

    def streams(self) -> Iterator[Iterator[tuple[Frame, Result]]]:
        """Small images are decoded and run ahead of their writing. Huge ones are held one at a time."""
        for is_small, paths in groupby(self.names, lambda path: not (is_video(path) or is_huge(path))):
            if is_small:
                yield read_ahead(self.images(list(paths)))
            else:
                yield from (self.video(path) if is_video(path) else self.huge_image(path) for path in paths)


def _write(stream: Iterable[tuple[Frame, Result]], writers: Sequence[Writer]) -> None:
    for frame, result in stream:
        found = Detections.from_corners(result.boxes, result.scores, result.labels)
        for writer in writers:
            writer(frame, found, result.ids)


def detect_files(
    detector: Detector,
    names: dict[Path, str],
    out: Path,
    on_error: OnError,
    formats: Sequence[str] = ("visdrone",),
    pictures: bool = True,
    *,
    track: bool = False,
    every_frame: bool = False,
    on_plan: Callable[[Plan, Path], None] = lambda plan, path: None,
) -> Totals:
    """Detect on images and videos, and save what is found and how many.

    Args:
        detector: Finds the objects; its pixel rules say how files are read.
        names: The files, with the names of their outputs, as `sources.plan` gives them.
        out: The folder to write in.
        on_error: Called for each file that is unreadable or damaged. The others are still finished.
        formats: Keys of `RESULT_WRITERS`, or "geojson".
        pictures: Whether to save annotated pictures and videos.
        track: Whether to follow the objects in videos, and give them ids.
        every_frame: Whether tracking runs the network on all frames, instead of interpolating in some.
        on_plan: Called once for each different scale and tiling, with the first file that got it.

    Returns:
        The numbers of frames and objects, the faulty files, and the plans.
    """
    with ExitStack() as stack:
        total = None if any(map(is_video, names)) else len(names)
        bar = stack.enter_context(tqdm(total=total, unit="frame", disable=None, leave=False))
        run = _Run(detector, names, pictures, track, every_frame, on_error, on_plan, bar)
        places = run.places() if "geojson" in formats else {}
        options: dict[type[Writer], dict] = {CsvWriter: dict(tracked=track), GeoJsonWriter: dict(places=places)}
        writers = [
            stack.enter_context(kind(out, detector.classes, **options.get(kind, {})))
            for kind in _writer_kinds(formats, pictures)
        ]
        for stream in run.streams():
            _write(stream, writers)
        if not run.totals.frames:
            raise AerodetError(f"{out}: nothing was written, since none of the files could be read")
    return run.totals
