"""Result files and annotated pictures, written as frames arrive. A file appears only once it is whole."""

import csv
import io
import json
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from aerodet.errors import AerodetError
from aerodet.evaluation.results import visdrone_categories, visdrone_rows
from aerodet.evaluation.tables import Detections
from aerodet.files import atomic_path, atomic_write, spreadsheet_text, write_text
from aerodet.inference.sources import Frame
from aerodet.media.drawing import annotate, annotate_in_place
from aerodet.media.images import write_image
from aerodet.ops.box_forms import to_corners


class Writer(ExitStack):
    """Called with each frame and its detections, within `with`."""

    def __init__(self, out: Path, classes: Sequence[str]) -> None:
        super().__init__()
        self.out, self.classes = out, classes
        self.video = self.enter_context(ExitStack())  # what is open for the current video

    def __call__(self, frame: Frame, found: Detections) -> None:
        if frame.number in (None, 1):
            self.video.close()
        self.write(frame, found)

    def write(self, frame: Frame, found: Detections) -> None:
        raise NotImplementedError


def _frame_name(frame: Frame) -> str:
    return frame.name if frame.number is None else f"{frame.name}/{frame.number:06d}"


def _rows(found: Detections) -> Any:
    return zip(found.boxes.round(2).tolist(), found.scores.astype(float).round(6).tolist(), found.labels.tolist())


class VisDroneWriter(Writer):
    """A file per image; for a video one file, each row led by the frame and -1, as in VisDrone-VID."""

    def write(self, frame: Frame, found: Detections) -> None:
        path, rows = self.out / "results" / f"{frame.name}.txt", visdrone_rows(found, self.classes)
        if frame.number is None:
            write_text(path, rows)
            return
        if frame.number == 1:
            self.file = self.video.enter_context(atomic_write(path))
        self.file.write("".join(f"{frame.number},-1,{row}\n" for row in rows.splitlines()).encode())


class YoloWriter(Writer):
    def write(self, frame: Frame, found: Detections) -> None:
        shares = found.boxes / np.tile(frame.image.shape[1::-1], 2)
        rows = zip(found.labels.tolist(), shares.tolist(), found.scores.tolist())
        text = "".join(
            f"{c} {x + w / 2:.7f} {y + h / 2:.7f} {w:.7f} {h:.7f} {s:.6f}\n" for c, (x, y, w, h), s in rows
        )
        write_text(self.out / "results" / f"{_frame_name(frame)}.txt", text)


class CocoWriter(Writer):
    def __init__(self, out: Path, classes: Sequence[str]) -> None:
        super().__init__(out, classes)
        self.file, self.separator = self.enter_context(atomic_write(out / "results.json")), "\n"
        self.categories = visdrone_categories(classes)
        self.file.write(b"[")
        self.callback(self.file.write, b"\n]\n")

    def write(self, frame: Frame, found: Detections) -> None:
        for box, score, label in _rows(found):
            entry = dict(image_id=_frame_name(frame), category_id=self.categories[label], bbox=box, score=score)
            self.file.write((self.separator + json.dumps(dict(entry, category_name=self.classes[label]))).encode())
            self.separator = ",\n"


class CsvWriter(Writer):
    def __init__(self, out: Path, classes: Sequence[str]) -> None:
        super().__init__(out, classes)
        text = io.TextIOWrapper(self.enter_context(atomic_write(out / "results.csv")), "utf-8", newline="")
        self.callback(text.detach)
        self.table = csv.writer(text)
        self.table.writerow(["file", "frame", "class", "score", "x1", "y1", "x2", "y2"])

    def write(self, frame: Frame, found: Detections) -> None:
        for (x, y, w, h), score, label in _rows(found):
            names = spreadsheet_text(str(frame.path)), frame.number, spreadsheet_text(self.classes[label])
            self.table.writerow([*names, score, x, y, round(x + w, 2), round(y + h, 2)])


class PictureWriter(Writer):
    """It draws on the frame itself, so it comes last."""

    def write(self, frame: Frame, found: Detections) -> None:
        marks = to_corners(found.boxes), found.labels, self.classes, found.scores
        if frame.number is None:
            write_image(self.out / "pictures" / f"{frame.name}.jpg", annotate(frame.image, *marks))
            return
        if frame.number == 1:
            self._open_video(frame)
        annotate_in_place(frame.image, *marks)
        height, width = frame.image.shape[:2]
        self.encoder.write(cv2.copyMakeBorder(frame.image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE))

    def _open_video(self, frame: Frame) -> None:
        path = self.out / "pictures" / f"{frame.name}.mp4"
        size = [side + side % 2 for side in frame.image.shape[1::-1]]  # the codec needs even sides
        partial = self.video.enter_context(atomic_path(path))
        self.encoder = cv2.VideoWriter(
            str(partial), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"mp4v"), frame.fps, size
        )
        self.video.callback(self.encoder.release)
        if not self.encoder.isOpened():
            raise AerodetError(
                f"{path}: cannot encode {size[0]}×{size[1]} at {frame.fps:g} fps; pass --no-pictures"
            )


RESULT_WRITERS = dict(visdrone=VisDroneWriter, coco=CocoWriter, yolo=YoloWriter, csv=CsvWriter)
