"""Detecting on the frames of one video, with or without tracking."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aerodet.errors import AerodetError
from aerodet.inference.finder import Finder
from aerodet.inference.plan import Plan
from aerodet.inference.result import Result
from aerodet.inference.streams import batched, read_ahead
from aerodet.inference.tracking.between import chained, in_between
from aerodet.inference.tracking.camera import CameraMotion
from aerodet.inference.tracking.objects import WEAK_SHARE, Objects, VideoTracks
from aerodet.media.pixels import PixelRules
from aerodet.media.video import VideoFrame, read_video
from aerodet.ops.nms import Found

# The least time between two frames that the network looks at while tracking: every second one, at 30 a second.
LOOK_SECONDS = 0.06


class _Stretch(NamedTuple):
    """The frames since the last one that the network looked at, up to and with the next."""

    times: list[float]
    motions: list[np.ndarray]  # the camera's, into each frame
    is_cut: bool  # the motion into its last frame is not known


def _seconds(frame: VideoFrame) -> float:
    return float(frame.timing.start * frame.timing.tick)


def _stretches(frames: Iterable[VideoFrame], least_seconds: float) -> Iterator[tuple[VideoFrame, _Stretch]]:
    """Yield the frames to look at. The first and the last are among them, and those on both sides of a cut."""
    camera, stretch, looked, previous = CameraMotion(), _Stretch([], [], False), 0.0, None
    for frame in frames:
        motion = camera(frame.image)
        if motion is None and previous and stretch.times:
            yield previous, stretch
            stretch = _Stretch([], [], False)
        stretch.times.append(_seconds(frame))
        stretch.motions.append(np.eye(3) if motion is None else motion)
        if motion is None or _seconds(frame) - looked >= least_seconds:
            yield frame, stretch._replace(is_cut=motion is None)
            stretch, looked = _Stretch([], [], False), _seconds(frame)
        previous = frame
    if previous and stretch.times:
        yield previous, stretch


class Footage:
    """A video file, to be run through `finder`.

    Attributes:
        plan: The scale and tiles. The first frame decides them for all, so that boxes do not jump.
        fault: Once the file has been read, what was wrong with it.
    """

    def __init__(self, path: Path, rules: PixelRules, finder: Finder) -> None:
        self.path, self.rules, self.finder = path, rules, finder
        self.plan: Plan | None = None
        self.fault: AerodetError | None = None

    def _frames(self) -> Iterator[VideoFrame]:
        try:
            yield from read_video(self.path, self.rules)
        except AerodetError as error:
            self.fault = error

    def _find(self, frames: list[VideoFrame], conf: float, all_classes: bool = False) -> list[Result]:
        self.plan = self.plan or self.finder.predictor.plan(frames[0].image)
        return self.finder([frame.image for frame in frames], conf, self.plan, all_classes)

    def detect(self, conf: float) -> Iterator[tuple[VideoFrame, Result]]:
        """Yield each frame with its detections above `conf`, as it is decoded."""
        number = 0
        for batch in batched(read_ahead(self._frames()), self.finder.predictor.frames_per_batch):
            for frame, result in zip(batch, self._find(batch, conf)):
                number += 1
                yield frame, replace(result, frame=number, seconds=_seconds(frame))

    def _looks(self, conf: float, least_seconds: float) -> Iterator[tuple[VideoFrame, _Stretch, Result]]:
        chosen = read_ahead(_stretches(self._frames(), least_seconds))
        for batch in batched(chosen, self.finder.predictor.frames_per_batch):
            results = self._find([frame for frame, _ in batch], conf, all_classes=True)
            yield from ((frame, stretch, result) for (frame, stretch), result in zip(batch, results))

    def track(
        self, conf: float, every_frame: bool = False, on_frames: Callable[[int], object] = lambda count: None
    ) -> list[Result]:
        """Return each frame's objects, with the id and class of their tracks. Only boxes are kept in memory.

        Args:
            conf: The score that a track must pass in enough of its frames to count.
            every_frame: Run the network on all frames, and not only on one every `LOOK_SECONDS`.
            on_frames: Called with a number of frames as they are done.
        """
        tracks, looked = VideoTracks(len(self.finder.classes)), 0.0
        looks: list[tuple[_Stretch, Result]] = []
        for frame, stretch, result in self._looks(WEAK_SHARE * conf, 0 if every_frame else LOOK_SECONDS):
            elapsed = _seconds(frame) - looked if looks else float(frame.timing.duration * frame.timing.tick)
            motion = None if stretch.is_cut else chained(stretch.motions)
            tracks.add(Found(result.boxes, result.scores, result.labels), motion, elapsed, result.size)
            looks.append((stretch, result))
            looked = _seconds(frame)
            on_frames(len(stretch.times))
        return self._all_frames(looks, tracks.objects(conf, self.finder.wanted))

    def _all_frames(self, looks: list[tuple[_Stretch, Result]], tracked: list[Objects]) -> list[Result]:
        results: list[Result] = []
        start = 0.0
        for (stretch, look), earlier, objects in zip(looks, tracked[:1] + tracked, tracked):
            times = [time - start for time in stretch.times]
            frames = [*in_between(earlier, objects, stretch.motions, times, look.size), objects]
            for seconds, (found, ids) in zip(stretch.times, frames):
                result = replace(look, **found._asdict(), names=self.finder.names(found.labels), ids=ids)
                results.append(replace(result, frame=len(results) + 1, seconds=seconds))
            start = stretch.times[-1]
        return results

    def with_frames(self, results: Iterable[Result]) -> Iterator[tuple[VideoFrame, Result]]:
        """Decode the video again, and yield each frame with what `track` gave for it."""
        return zip(read_ahead(self._frames()), results)
