"""Result files and annotated pictures, written as frames arrive. A file appears only once it is whole."""

import csv
import io
import json
from collections import Counter
from collections.abc import Mapping, Sequence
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
from aerodet.media.geography import Georeference
from aerodet.media.images import write_image
from aerodet.media.video import VideoWriter
from aerodet.ops.box_forms import to_corners

Ids = np.ndarray | None  # of the objects, in a tracked video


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

    def __call__(self, frame: Frame, found: Detections, ids: Ids = None) -> None:
        if frame.number in (None, 1):
            self.video.close()
        self.write(frame, found, ids)

    def write(self, frame: Frame, found: Detections, ids: Ids) -> None:
        raise NotImplementedError


def _frame_name(frame: Frame) -> str:
    return frame.name if frame.number is None else f"{frame.name}/{frame.number:06d}"


def _id_list(found: Detections, ids: Ids, missing: Any = None) -> list[Any]:
    return [missing] * len(found.scores) if ids is None else ids.tolist()


def _rows(found: Detections, ids: Ids) -> Any:
    scores = found.scores.astype(float).round(6).tolist()
    return zip(found.boxes.round(2).tolist(), scores, found.labels.tolist(), _id_list(found, ids))


def _cell(text: object) -> str:
    return spreadsheet_text(printable(str(text)))


def _open_table(writer: Writer, name: str, columns: Sequence[str]) -> Any:
    text = io.TextIOWrapper(writer.enter_context(atomic_write(writer.out / name)), "utf-8", newline="")
    writer.callback(text.detach)
    table = csv.writer(text)
    table.writerow(columns)
    return table


class _ListWriter(Writer):
    """One JSON file that holds a list, between an `opening` and a `closing`."""

    name: str
    opening, closing = "[", "]"

    def __init__(self, out: Path, classes: Sequence[str]) -> None:
        super().__init__(out, classes)
        self.file, self.separator = self.enter_context(atomic_write(out / self.name)), "\n"
        self.file.write(self.opening.encode())
        self.callback(self.file.write, f"\n{self.closing}\n".encode())

    @classmethod
    def planned(cls, names: dict[Path, str]) -> list[str]:
        return [cls.name]

    def append(self, entry: dict[str, Any]) -> None:
        self.file.write((self.separator + json.dumps(entry)).encode())
        self.separator = ",\n"


class _FolderWriter(Writer):
    """Rows of numbers in `results/`, with the names that the numbers stand for beside them."""

    format: str
    has_names = False

    def __call__(self, frame: Frame, found: Detections, ids: Ids = None) -> None:
        if not self.has_names:
            write_text(self.out / "results" / NAMES_FILE, names_record(self.format, self.classes))
            self.has_names = True
        super().__call__(frame, found, ids)


class VisDroneWriter(_FolderWriter):
    """A file per image; for a video one file, each row led by the frame and the id or -1, as in VisDrone-MOT."""

    format = "visdrone"

    @staticmethod
    def planned(names: dict[Path, str]) -> list[str]:
        return [f"results/{NAMES_FILE}", *(f"results/{name}.txt" for name in names.values())]

    def write(self, frame: Frame, found: Detections, ids: Ids) -> None:
        path, rows = self.out / "results" / f"{frame.name}.txt", visdrone_rows(found, self.classes)
        if frame.number is None:
            write_text(path, rows)
            return
        if frame.number == 1:
            self.file = self.video.enter_context(atomic_write(path))
        numbered = zip(_id_list(found, ids, -1), rows.splitlines())
        self.file.write("".join(f"{frame.number},{id},{row}\n" for id, row in numbered).encode())


class YoloWriter(_FolderWriter):
    format = "yolo"

    @staticmethod
    def planned(names: dict[Path, str]) -> list[str]:
        files = [f"results/{name}" if is_video(path) else f"results/{name}.txt" for path, name in names.items()]
        return [f"results/{NAMES_FILE}", *files]

    def write(self, frame: Frame, found: Detections, ids: Ids) -> None:
        shares = found.boxes / np.tile(frame.size, 2)
        rows = zip(found.labels.tolist(), shares.tolist(), found.scores.tolist(), _id_list(found, ids, ""))
        lines = (
            f"{c} {x + w / 2:.7f} {y + h / 2:.7f} {w:.7f} {h:.7f} {s:.6f} {id}" for c, (x, y, w, h), s, id in rows
        )
        text = "".join(f"{line.rstrip()}\n" for line in lines)
        write_text(self.out / "results" / f"{_frame_name(frame)}.txt", text)


class CocoWriter(_ListWriter):
    name = "results.json"

    def write(self, frame: Frame, found: Detections, ids: Ids) -> None:
        image, categories = printable(_frame_name(frame)), visdrone_categories(self.classes)
        for box, score, label, id in _rows(found, ids):
            entry = dict(image_id=image, category_id=categories[label], bbox=box, score=score)
            entry["category_name"] = self.classes[label]
            self.append(entry if id is None else dict(entry, track_id=id))


class GeoJsonWriter(_ListWriter):
    """A feature for each box in those files that have one of the `places`."""

    name = "results.geojson"
    opening, closing = '{"type": "FeatureCollection", "features": [', "]}"

    def __init__(self, out: Path, classes: Sequence[str], places: Mapping[Path, Georeference]) -> None:
        super().__init__(out, classes)
        self.places = places

    def write(self, frame: Frame, found: Detections, ids: Ids) -> None:
        if frame.path not in self.places:
            return
        geometries = self.places[frame.path].geometries(to_corners(found.boxes))
        for geometry, (_, score, label, _) in zip(geometries, _rows(found, ids)):
            properties = {"class": self.classes[label], "score": score, "file": printable(str(frame.path))}
            self.append(dict(type="Feature", geometry=geometry, properties=properties))


class CsvWriter(Writer):
    """With `tracked`, the last column is the id, which is empty for still images."""

    def __init__(self, out: Path, classes: Sequence[str], tracked: bool = False) -> None:
        super().__init__(out, classes)
        self.tracked = tracked
        self.table = _open_table(self, "results.csv", [*CSV_COLUMNS, "id"] if tracked else CSV_COLUMNS)

    @staticmethod
    def planned(names: dict[Path, str]) -> list[str]:
        return ["results.csv"]

    def write(self, frame: Frame, found: Detections, ids: Ids) -> None:
        file, names = _cell(frame.path), [_cell(name) for name in self.classes]
        for (x, y, w, h), score, label, id in _rows(found, ids):
            row = [file, frame.number, names[label], score, x, y, round(x + w, 2), round(y + h, 2)]
            self.table.writerow([*row, id] if self.tracked else row)


class CountsWriter(Writer):
    """The objects of each class in an image or a tracked video. Without ids, each frame is counted alone."""

    def __init__(self, out: Path, classes: Sequence[str]) -> None:
        super().__init__(out, classes)
        self.table = _open_table(self, "counts.csv", ("file", "class", "count"))
        self.callback(self.video.close)  # a video's rows must come before the file is closed
        self.labels: dict[int, int] = {}  # of the current video's objects, by id

    @staticmethod
    def planned(names: dict[Path, str]) -> list[str]:
        return ["counts.csv"]

    def write(self, frame: Frame, found: Detections, ids: Ids) -> None:
        if ids is None:
            file = frame.path if frame.number is None else f"{frame.path}#{frame.number}"
            self._write_counts(file, dict(enumerate(found.labels.tolist())))
            return
        if frame.number == 1:
            self.labels = {}
            self.video.callback(self._write_counts, frame.path, self.labels)
        self.labels.update(zip(ids.tolist(), found.labels.tolist()))

    def _write_counts(self, file: object, labels: Mapping[int, int]) -> None:
        counts = sorted(Counter(labels.values()).items())
        self.table.writerows((_cell(file), _cell(self.classes[label]), count) for label, count in counts)


class PictureWriter(Writer):
    """It draws on the frame itself, so it comes last."""

    @staticmethod
    def planned(names: dict[Path, str]) -> list[str]:
        return [f"pictures/{name}.{'mp4' if is_video(path) else 'jpg'}" for path, name in names.items()]

    def write(self, frame: Frame, found: Detections, ids: Ids) -> None:
        marks = to_corners(found.boxes), found.labels, self.classes, found.scores, ids
        assert frame.image is not None
        if frame.of_video is None:
            write_image(self.out / "pictures" / f"{frame.name}.jpg", annotate(frame.image, *marks, frame.size))
            return
        if frame.number == 1:
            path = self.out / "pictures" / f"{frame.name}.mp4"
            self.encoder = self.video.enter_context(VideoWriter(path, frame.of_video))
        annotate_in_place(frame.image, *marks)
        self.encoder(frame.image, frame.of_video.timing)


# The formats that `aerodet score` reads back.
RESULT_WRITERS: dict[str, type[Writer]] = dict(
    visdrone=VisDroneWriter, coco=CocoWriter, yolo=YoloWriter, csv=CsvWriter
)
