"""Result files and annotated pictures, written as frames arrive. A file appears only once it is whole."""

import csv
import io
import json
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from aerodet.evaluation.result_formats import (
    CSV_COLUMNS,
    NAMES_FILE,
    names_record,
    visdrone_categories,
    visdrone_rows,
)
from aerodet.evaluation.tables import Detections
from aerodet.files import atomic_write, printable, spreadsheet_text, write_text
from aerodet.inference.sources import Frame, is_video
from aerodet.media.drawing import annotate, annotate_in_place
from aerodet.media.images import write_image
from aerodet.media.video import VideoWriter
from aerodet.ops.box_forms import to_corners


class Writer(ExitStack):
    """Called with each frame and its detections, within `with`."""

    def __init__(self, out: Path, classes: Sequence[str]) -> None:
        super().__init__()
        self.out, self.classes = out, classes
        self.video = self.enter_context(ExitStack())  # what is open for the current video

    @staticmethod
    def planned(names: dict[Path, str]) -> list[str]:
        """Return the files or folders below `out` that the sources `names` lead to."""
        raise NotImplementedError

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


class _FolderWriter(Writer):
    """Rows of numbers in `results/`, with the names that the numbers stand for beside them."""

    format: str
    has_names = False

    def __call__(self, frame: Frame, found: Detections) -> None:
        if not self.has_names:
            write_text(self.out / "results" / NAMES_FILE, names_record(self.format, self.classes))
            self.has_names = True
        super().__call__(frame, found)


class VisDroneWriter(_FolderWriter):
    """A file per image; for a video one file, each row led by the frame and -1, as in VisDrone-VID."""

    format = "visdrone"

    @staticmethod
    def planned(names: dict[Path, str]) -> list[str]:
        return [f"results/{NAMES_FILE}", *(f"results/{name}.txt" for name in names.values())]

    def write(self, frame: Frame, found: Detections) -> None:
        path, rows = self.out / "results" / f"{frame.name}.txt", visdrone_rows(found, self.classes)
        if frame.number is None:
            write_text(path, rows)
            return
        if frame.number == 1:
            self.file = self.video.enter_context(atomic_write(path))
        self.file.write("".join(f"{frame.number},-1,{row}\n" for row in rows.splitlines()).encode())


class YoloWriter(_FolderWriter):
    format = "yolo"

    @staticmethod
    def planned(names: dict[Path, str]) -> list[str]:
        files = [f"results/{name}" if is_video(path) else f"results/{name}.txt" for path, name in names.items()]
        return [f"results/{NAMES_FILE}", *files]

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

    @staticmethod
    def planned(names: dict[Path, str]) -> list[str]:
        return ["results.json"]

    def write(self, frame: Frame, found: Detections) -> None:
        image = printable(_frame_name(frame))
        for box, score, label in _rows(found):
            entry = dict(image_id=image, category_id=self.categories[label], bbox=box, score=score)
            self.file.write((self.separator + json.dumps(dict(entry, category_name=self.classes[label]))).encode())
            self.separator = ",\n"


class CsvWriter(Writer):
    def __init__(self, out: Path, classes: Sequence[str]) -> None:
        super().__init__(out, classes)
        text = io.TextIOWrapper(self.enter_context(atomic_write(out / "results.csv")), "utf-8", newline="")
        self.callback(text.detach)
        self.table = csv.writer(text)
        self.table.writerow(CSV_COLUMNS)

    @staticmethod
    def planned(names: dict[Path, str]) -> list[str]:
        return ["results.csv"]

    def write(self, frame: Frame, found: Detections) -> None:
        file = spreadsheet_text(printable(str(frame.path)))
        for (x, y, w, h), score, label in _rows(found):
            names = file, frame.number, spreadsheet_text(self.classes[label])
            self.table.writerow([*names, score, x, y, round(x + w, 2), round(y + h, 2)])


class PictureWriter(Writer):
    """It draws on the frame itself, so it comes last."""

    @staticmethod
    def planned(names: dict[Path, str]) -> list[str]:
        return [f"pictures/{name}.{'mp4' if is_video(path) else 'jpg'}" for path, name in names.items()]

    def write(self, frame: Frame, found: Detections) -> None:
        marks = to_corners(found.boxes), found.labels, self.classes, found.scores
        if frame.of_video is None:
            write_image(self.out / "pictures" / f"{frame.name}.jpg", annotate(frame.image, *marks))
            return
        if frame.number == 1:
            path = self.out / "pictures" / f"{frame.name}.mp4"
            self.encoder = self.video.enter_context(VideoWriter(path, frame.of_video))
        annotate_in_place(frame.image, *marks)
        self.encoder(frame.image, frame.of_video.timing)


RESULT_WRITERS: dict[str, type[Writer]] = dict(
    visdrone=VisDroneWriter, coco=CocoWriter, yolo=YoloWriter, csv=CsvWriter
)
