"""Reading and writing video, through PyAV."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from aerodet.errors import AerodetError
from aerodet.files import atomic_path
from aerodet.media.images import as_bgr
from aerodet.media.pixels import AUTOMATIC, PixelRules

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".f4v", ".avi", ".divx", ".mkv", ".webm", ".ogv", ".nut"),
    *(".mpg", ".mpeg", ".m2v", ".vob", ".ts", ".mts", ".m2ts", ".m2t", ".wmv", ".asf", ".flv", ".mxf", ".dv"),
    *(".h264", ".264", ".h265", ".265", ".hevc", ".mjpg", ".mjpeg", ".y4m", ".ivf"),
)
_DEFAULT_RATE = Fraction(25)  # FFmpeg's own, for a stream that states none
_MAX_FAILED_READS = 1000  # in a row, after which the rest of the file is taken to be unreadable
_MAX_GAP_BYTES = 256  # between two packets of a Matroska file, far above what their headers take
_MAX_CLOCK_JUMP = 10  # seconds; in a transport stream, a longer gap means that its clock was reset
_BT601, _LIMITED_RANGE = 6, 1  # FFmpeg's numbers for how it converts BGR by default


class Timing(NamedTuple):
    """When a frame is shown, counted from the first frame, in ticks of `tick` seconds."""

    start: int
    duration: int
    tick: Fraction


class VideoFrame(NamedTuple):
    image: np.ndarray  # upright 8-bit BGR
    timing: Timing
    pixel_aspect: Fraction  # a pixel's width over its height


def _av() -> Any:
    try:
        import av
    except ImportError:
        raise AerodetError("video needs PyAV: run `pip install av`") from None
    return av


@contextmanager
def _open_stream(path: Path) -> Iterator[Any]:
    av = _av()
    try:
        # FFmpeg would take a relative name such as "flight:1.mp4" for a protocol's.
        container = av.open(os.path.abspath(path), options={"protocol_whitelist": "file"})
    except OSError as error:
        raise AerodetError(f"{path}: cannot decode the video: {error.strerror}") from None
    except av.FFmpegError:
        raise AerodetError(f"{path}: cannot decode the video: it is corrupt, cut short or not a video") from None
    with container:
        stream = container.streams.best("video")
        if stream is None or stream.disposition & av.stream.Disposition.attached_pic:
            raise AerodetError(f"{path}: holds no video stream")
        if stream.codec_context is None:
            raise AerodetError(f"{path}: cannot decode the video: its codec is unknown")
        yield stream


def holds_video(path: Path) -> bool:
    """Return whether FFmpeg finds a moving picture in the file, whatever it is called."""
    try:
        with _open_stream(path) as stream:
            kind = stream.container.format.name
    except AerodetError:
        return False
    return kind not in ("image2", "tty") and not kind.endswith("_pipe")  # still images, and plain text


class _Decoder:
    """The frames of a stream, past any damage. Afterwards, `fault` says what was wrong with the file."""

    def __init__(self, stream: Any) -> None:
        self.stream, self.container = stream, stream.container
        self.period = 1 / (stream.guessed_rate or stream.average_rate or _DEFAULT_RATE)
        self.kinds = set(self.container.format.name.split(","))
        self.is_broadcast = bool(self.kinds & {"mpegts", "mpeg"})
        self.frames = 0
        self.first_damage: int | None = None  # the number of frames before it
        self.reached = 0.0  # seconds, in whichever stream runs longest
        self.read_to: int | None = None  # the byte at which the latest packet ends
        stream.thread_type = "AUTO"

    def _note_damage(self) -> None:
        # A recording of a broadcast starts anywhere, with frames that refer to earlier ones.
        if self.first_damage is None and (self.frames or not self.is_broadcast):
            self.first_damage = self.frames

    def _follow(self, packet: Any) -> None:
        """Keep track of how far the file has been read, and notice where FFmpeg jumped over damage."""
        stamp = packet.dts if packet.pts is None else packet.pts
        if stamp is None:
            return
        start, length = stamp * packet.time_base, (packet.duration or 0) * packet.time_base
        if "matroska" in self.kinds and packet.pos is not None:
            # Time alone also jumps at a varying frame rate, and bytes alone at an index.
            if (
                self.read_to
                and packet.pos - self.read_to > _MAX_GAP_BYTES
                and start > self.reached + self.period / 2
            ):
                self._note_damage()
            self.read_to = packet.pos + packet.size
        self.reached = max(self.reached, float(start + length))

    def _packets(self) -> Iterator[Any]:
        failures = 0
        while failures < _MAX_FAILED_READS:
            try:
                for packet in self.container.demux():
                    failures = 0
                    self._follow(packet)
                    if packet.stream.index == self.stream.index and packet.size:
                        yield packet
                return
            except _av().FFmpegError:
                failures += 1
                self._note_damage()

    def _decode(self, packet: Any) -> Iterator[Any]:
        try:
            frames = self.stream.codec_context.decode(packet)
        except _av().FFmpegError:
            self._note_damage()
            return
        for frame in frames:
            if frame.is_corrupt:
                self._note_damage()
            self.frames += 1
            yield frame

    def __iter__(self) -> Iterator[Any]:
        for packet in self._packets():
            yield from self._decode(packet)
        yield from self._decode(None)  # those that the decoder held back

    def _stated_seconds(self) -> float:
        """Return the length in the file's header, or 0 where FFmpeg only estimates it."""
        if "avi" in self.kinds:  # whose duration FFmpeg shortens to fit a cut file
            return float(self.stream.frames * self.stream.time_base)
        if self.kinds & {"mov", "matroska", "flv"}:
            return (self.container.duration or 0) / _av().time_base
        return 0

    def fault(self) -> str | None:
        if not self.frames:
            return "cannot decode the video: it is corrupt, or has no frames"
        kept = f"the {self.frames:,} frames that could be decoded were used"
        stated = self._stated_seconds()
        if self.reached < stated - max(0.25, 2 * self.period):
            return f"ends after {self.reached:.1f} of its {stated:.1f} seconds; {kept}"
        if self.first_damage is not None:
            return f"is damaged, first near frame {self.first_damage + 1:,}; {kept}"
        return None


def _timed(decoder: _Decoder) -> Iterator[tuple[Any, Timing]]:
    """Give each frame a time that only moves forward, also where the file's stamps are missing or jump back."""
    tick = decoder.stream.time_base
    period = max(round(decoder.period / tick), 1)
    timing, last_stamp = None, None
    for frame in decoder:
        stamp = getattr(frame, "best_effort_timestamp", frame.pts)  # older PyAV has only the latter
        if "avi" in decoder.kinds:  # which stores only the times of decoding
            stamp = frame.dts
        start = 0
        if timing is not None:
            step = 0 if stamp is None or last_stamp is None else stamp - last_stamp
            if step <= 0 or (decoder.is_broadcast and step * tick > _MAX_CLOCK_JUMP):
                step = timing.duration
            start = timing.start + step
        timing, last_stamp = Timing(start, frame.duration if frame.duration > 0 else period, tick), stamp
        yield frame, timing


def _pixels(frame: Any, rules: PixelRules) -> np.ndarray:
    kind = frame.format
    if kind.name.startswith("gray") and kind.components[0].bits > 8:  # raw counts, as of a thermal camera
        if "f" in kind.name:
            return as_bgr(frame.to_ndarray(format="grayf32le"), rules)
        return as_bgr(frame.to_ndarray(format="gray16le") >> (16 - kind.components[0].bits), rules)
    return as_bgr(frame.to_ndarray(format="bgr24"), rules)


def read_video(path: Path, rules: PixelRules = AUTOMATIC) -> Iterator[VideoFrame]:
    """Yield every frame of a video that can be decoded, turned as a player shows it.

    Args:
        path: Any file that FFmpeg plays.
        rules: The range and bands that the user has fixed.

    Raises:
        AerodetError: If there is no frame; or after the last one, if the file is damaged or cut short.
    """
    with _open_stream(path) as stream:
        decoder, aspect = _Decoder(stream), stream.sample_aspect_ratio or Fraction(1)
        for frame, timing in _timed(decoder):
            turns = round(frame.rotation / 90)
            try:
                image = np.ascontiguousarray(np.rot90(_pixels(frame, rules), turns))
            except (AerodetError, _av().FFmpegError) as error:
                raise AerodetError(f"{path}: {error}") from None
            yield VideoFrame(image, timing, 1 / aspect if turns % 2 else aspect)
        if fault := decoder.fault():
            raise AerodetError(f"{path}: {fault}")


class VideoWriter(ExitStack):
    """Writes H.264 in an MP4 file that browsers play. Call it with each frame, within `with`.

    The file appears once it is whole. All frames take the size of `first`, padded to even sides as H.264 needs.
    """

    def __init__(self, path: Path, first: VideoFrame) -> None:
        super().__init__()
        self.path, self.size = path, first.image.shape[1::-1]
        self.durations: dict[int, int] = {}  # of the frames within the encoder, by their start
        with ExitStack() as stack, self._errors_named():
            partial = os.path.abspath(stack.enter_context(atomic_path(path)))
            self.container = _av().open(partial, "w", format="mp4", container_options={"movflags": "+faststart"})
            stack.push(self._finish)
            self.stream = self._add_stream(first)
            self.push(stack.pop_all())

    def _add_stream(self, first: VideoFrame) -> Any:
        tick = first.timing.tick
        rate = (1 / (first.timing.duration * tick)).limit_denominator(1001) or _DEFAULT_RATE
        # Without B-frames, packets come in the order shown, so that each keeps its duration.
        stream = self.container.add_stream("libx264", rate, {"preset": "ultrafast", "crf": "23", "bf": "0"})
        codec = stream.codec_context
        codec.width, codec.height = (side + side % 2 for side in self.size)
        codec.pix_fmt, codec.colorspace, codec.color_range = "yuv420p", _BT601, _LIMITED_RANGE
        codec.sample_aspect_ratio, codec.thread_type = first.pixel_aspect, "AUTO"
        stream.time_base = codec.time_base = tick
        return stream

    @contextmanager
    def _errors_named(self) -> Iterator[None]:
        try:
            yield
        except (_av().FFmpegError, _av().codec.codec.UnknownCodecError) as error:
            cause = getattr(error, "strerror", "this PyAV has no H.264 encoder")
            raise AerodetError(
                f"{self.path}: cannot write the {self.size[0]}×{self.size[1]} video: {cause}"
            ) from None

    def __call__(self, image: np.ndarray, timing: Timing) -> None:
        width, height = self.size
        if image.shape[:2] != (height, width):
            image = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
        if width % 2 or height % 2:
            image = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        frame = _av().VideoFrame.from_ndarray(image, format="bgr24")
        frame.pts, frame.time_base = timing.start, timing.tick
        self.durations[timing.start] = timing.duration
        self._encode(frame)

    def _encode(self, frame: Any) -> None:
        with self._errors_named():
            for packet in self.stream.encode(frame):
                packet.duration = self.durations.pop(packet.pts)
                self.container.mux(packet)

    def _finish(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if failure is None:
                self._encode(None)
                with self._errors_named():
                    self.container.close()
        finally:
            with suppress(_av().FFmpegError):
                self.container.close()
