"""Detecting on the frames of one video, with or without tracking."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from aerodet.errors import AerodetError
from aerodet.inference.finder import Finder
from aerodet.inference.result import Result
from aerodet.inference.streams import batched, read_ahead
from aerodet.inference.tracking.camera import CameraMotion
from aerodet.inference.tracking.objects import WEAK_SHARE, VideoTracks
from aerodet.media.pixels import PixelRules
from aerodet.media.video import VideoFrame, read_video
from aerodet.ops.nms import Found


class Footage:
    """A video file, to be run through `finder`. Once that is done, `fault` is what was wrong with the file."""

    def __init__(self, path: Path, rules: PixelRules, finder: Finder) -> None:
        self.path, self.rules, self.finder = path, rules, finder
        self.fault: AerodetError | None = None

    def _frames(self) -> Iterator[VideoFrame]:
        try:
            yield from read_video(self.path, self.rules)
        except AerodetError as error:
            self.fault = error

    def _detected(
        self, frames: Iterable[VideoFrame], conf: float, all_classes: bool = False
    ) -> Iterator[tuple[VideoFrame, Result]]:
        """The first frame decides the scale and tiles of all, so that boxes do not jump."""
        plan, number = None, 0
        for batch in batched(read_ahead(frames), self.finder.predictor.frames_per_batch):
            plan = plan or self.finder.predictor.plan(batch[0].image)
            results = self.finder([frame.image for frame in batch], conf, plan, all_classes)
            for frame, result in zip(batch, results):
                number += 1
                yield frame, replace(result, frame=number, seconds=float(frame.timing.start * frame.timing.tick))

    def detect(self, conf: float) -> Iterator[tuple[VideoFrame, Result]]:
        """Yield each frame with its detections above `conf`, as it is decoded."""
        return self._detected(self._frames(), conf)

    def track(self, conf: float, on_frame: Callable[[Result], object] = lambda _: None) -> list[Result]:
        """Return each frame's detections, with the id and class of their tracks. Only boxes are kept in memory.

        Args:
            conf: The score that a track must pass in enough of its frames to count.
            on_frame: Called as each frame is done, with its boxes before tracking.
        """
        camera, tracks = CameraMotion(), VideoTracks(len(self.finder.classes))
        results: list[Result] = []
        shown = 0  # the time of the last frame
        for frame, result in read_ahead(self._detected(self._frames(), WEAK_SHARE * conf, all_classes=True)):
            ticks = frame.timing.start - shown or frame.timing.duration
            found = Found(result.boxes, result.scores, result.labels)
            tracks.add(found, camera(frame.image), float(ticks * frame.timing.tick), result.size)
            results.append(result)
            shown = frame.timing.start
            on_frame(result)
        return [
            replace(result, **found._asdict(), names=self.finder.names(found.labels), ids=ids)
            for result, (found, ids) in zip(results, tracks.objects(conf, self.finder.wanted))
        ]

    def with_frames(self, results: Iterable[Result]) -> Iterator[tuple[VideoFrame, Result]]:
        """Decode the video again, and yield each frame with what `track` gave for it."""
        return zip(read_ahead(self._frames()), results)
