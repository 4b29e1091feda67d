"""Detecting on many files, with decoding, the network and writing at work together."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from tqdm import tqdm

from aerodet.errors import AerodetError
from aerodet.evaluation.tables import Detections
from aerodet.inference.detector import Detector
from aerodet.inference.sources import Frame, frames, is_video
from aerodet.inference.streams import batched, read_ahead
from aerodet.inference.writers import RESULT_WRITERS, PictureWriter, Writer
from aerodet.media.images import image_size

_HUGE = 50_000_000  # pixels, above which only one image at a time is held


@dataclass
class Totals:
    frames: int = 0
    objects: int = 0
    failures: int = 0


def _is_huge(path: Path) -> bool:
    try:
        width, height = (0, 0) if is_video(path) else image_size(path)
    except AerodetError:
        return False  # decoding will report it
    return width * height > _HUGE


def _writer_kinds(formats: Sequence[str], pictures: bool) -> list[type[Writer]]:
    if {"visdrone", "yolo"} <= set(formats):
        raise AerodetError("the visdrone and yolo formats both write results/NAME.txt; choose one")
    kinds = [RESULT_WRITERS[name] for name in dict.fromkeys(formats)]
    return [*kinds, PictureWriter] if pictures else kinds


def planned_files(
    names: dict[Path, str], formats: Sequence[str] = ("visdrone",), pictures: bool = True
) -> list[str]:
    """Return what `detect_files` writes below its folder for the same arguments, for `outputs.claim_folder`."""
    return [file for kind in _writer_kinds(formats, pictures) for file in kind.planned(names)]


def detect_files(
    detector: Detector,
    names: dict[Path, str],
    out: Path,
    on_error: Callable[[AerodetError], None],
    formats: Sequence[str] = ("visdrone",),
    pictures: bool = True,
) -> Totals:
    """Detect on images and videos, and save what is found.

    Args:
        detector: Finds the objects; its pixel rules say how files are read.
        names: The files, with the names of their outputs, as `sources.plan` gives them.
        out: The folder to write in.
        on_error: Called for each file that is unreadable or damaged. The others are still finished.
        formats: Keys of `RESULT_WRITERS`.
        pictures: Whether to save annotated pictures and videos.

    Returns:
        The numbers of frames, objects and faulty files.
    """
    kinds, totals = _writer_kinds(formats, pictures), Totals()

    def readable(files: dict[Path, str]) -> Iterator[Frame]:
        for frame in frames(files, detector.pixel_rules):
            if isinstance(frame, Frame):
                yield frame
            else:
                totals.failures += 1
                on_error(frame)

    def detect(stream: Iterable[Frame]) -> Iterator[tuple[Frame, Detections]]:
        for batch in batched(stream, detector.predictor.frames_per_batch):
            for frame, result in zip(batch, detector.detect([frame.image for frame in batch])):
                yield frame, Detections.from_corners(result.boxes, result.scores, result.labels)

    def write(stream: Iterable[tuple[Frame, Detections]]) -> None:
        for frame, found in stream:
            for writer in writers:
                writer(frame, found)
            totals.frames, totals.objects = totals.frames + 1, totals.objects + len(found.scores)
            bar.update()

    with ExitStack() as stack:
        writers = [stack.enter_context(kind(out, detector.classes)) for kind in kinds]
        total = None if any(map(is_video, names)) else len(names)
        bar = stack.enter_context(tqdm(total=total, unit="frame", disable=None, leave=False))
        for huge, group in groupby(names, _is_huge):
            if huge:
                for path in group:
                    write(detect(readable({path: names[path]})))
            else:
                write(read_ahead(detect(read_ahead(readable({path: names[path] for path in group})))))
    return totals
