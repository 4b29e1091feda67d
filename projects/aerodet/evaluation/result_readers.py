"""Result files as they stand, before their images and classes are matched with the ground truth."""

import csv
import io
import zipfile
import zlib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from aerodet.datasets.formats.common import label_files
from aerodet.datasets.formats.folders import child, holds
from aerodet.datasets.formats.rows import read_rows
from aerodet.datasets.records import Problem
from aerodet.errors import AerodetError
from aerodet.evaluation.result_formats import CSV_COLUMNS, NAMES_FILE, NamesRecord
from aerodet.files import plain_text, read_json, read_text
from aerodet.ops.box_forms import to_sized

MAX_UNPACKED_BYTES = 2 << 30  # of a zip file; a submission for all of VisDrone's test images has 40 MB
_LAYOUTS = dict(visdrone="x,y,w,h,score,category,-1,-1", yolo="class x y w h score")
# Given the names of the images that results are for, it returns those that the ground truth has.
Chooser = Callable[[Sequence[str]], Iterable[str]]


@dataclass
class Results:
    """A row for each detection. `images` and `categories` list what the rows refer to, each once."""

    format: str  # "visdrone", "yolo", "coco" or "csv"
    images: list[Any]  # names or ids
    categories: list[Any]  # names or numbers
    boxes: np.ndarray  # x, y, w, h in pixels; for "yolo", in shares of the image
    scores: np.ndarray
    image_of: np.ndarray  # places in `images`
    category_of: np.ndarray  # places in `categories`
    lines: np.ndarray  # of each row in its file, from 1
    files: list[Path]  # of each image
    names: dict[Any, str] | None = None  # of the categories, where the results tell them
    unmatched: list[Path] = field(default_factory=list)  # files that were left unread, for want of their image

    def problem(self, row: int, cause: str, error: bool = True) -> Problem:
        return Problem(self.files[self.image_of[row]], int(self.lines[row]), cause, error)


def _factorise(values: Iterable[Hashable]) -> tuple[list[Any], np.ndarray]:
    """Return the distinct values, and each value's place among them."""
    column = list(values)
    places = {value: place for place, value in enumerate(dict.fromkeys(column))}
    return list(places), np.fromiter(map(places.__getitem__, column), np.int64, len(column))


def _looks_like_yolo(table: np.ndarray) -> bool:
    shares = table[:, 1:]
    return bool((table[:, 0] % 1 == 0).all() and (np.abs(shares) <= 1).all() and (shares[:, :4] % 1).any())


def _read_text_files(
    files: Mapping[str, Path], record: NamesRecord | None, choose: Chooser, problems: list[Problem]
) -> Results:
    images = list(choose(list(files)))
    layout = _LAYOUTS[record.format] if record else " or ".join(_LAYOUTS.values())
    widths = (6, 7) if record and record.format == "yolo" else (6, 8)  # the seventh is a track's id
    parts = [read_rows(files[image], layout, widths, 6, problems) for image in images]
    table = np.concatenate([np.empty((0, 6)), *(rows for rows, _ in parts)])
    is_yolo = record.format == "yolo" if record else _looks_like_yolo(table)
    format = "yolo" if is_yolo else "visdrone"
    if is_yolo:
        numbers, boxes, scores = table[:, 0], table[:, 1:5].copy(), table[:, 5]
        boxes[:, :2] -= boxes[:, 2:] / 2
    else:
        boxes, scores, numbers = table[:, :4], table[:, 4], table[:, 5]
    distinct, category_of = np.unique(numbers, return_inverse=True)
    return Results(
        format,
        images,
        [int(number) if number.is_integer() else number for number in distinct.tolist()],
        boxes,
        scores,
        np.repeat(np.arange(len(parts)), [len(lines) for _, lines in parts]),
        category_of,
        np.concatenate([np.empty(0, int), *(lines for _, lines in parts)]),
        [files[image] for image in images],
        record.classes if record else None,
        [files[image] for image in sorted(files.keys() - set(images))],
    )


def _read_folder(folder: Path, choose: Chooser, problems: list[Problem]) -> Results:
    names_file, files = child(folder, NAMES_FILE), label_files(folder, ".txt")
    record = read_json(names_file, NamesRecord) if names_file else None
    results = _read_text_files(files, record, choose, problems)
    if not record and (listing := files.get("classes")) in results.unmatched:  # as labelling tools keep one
        results.unmatched.remove(listing)
        names = [line.strip() for line in read_text(listing).splitlines() if line.strip()]
        results.names = dict(enumerate(names, first_number(results.format)))
    return results


def first_number(format: str) -> int:
    """Return the number that the first class has in `format`."""
    return 0 if format == "yolo" else 1


def _read_zip(path: Path, choose: Chooser, problems: list[Problem]) -> Results:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise AerodetError(f"{path}: unpacks to more than {MAX_UNPACKED_BYTES >> 30} GB")
            root = zipfile.Path(archive)
            members: dict[str, Any] = {
                name.lower(): root / name for name in archive.namelist() if not Path(name).name.startswith(".")
            }
            records = [read_json(file, NamesRecord) for file in members.values() if file.name == NAMES_FILE]
            if archive.comment.startswith(b'{"format"'):
                records.append(msgspec.json.decode(archive.comment, type=NamesRecord))
            if any(record != records[0] for record in records):
                raise AerodetError(f"{path}: holds several lists of class names, which differ")
            files = {name.removesuffix(".txt"): file for name, file in members.items() if name.endswith(".txt")}
            return _read_text_files(files, next(iter(records), None), choose, problems)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, msgspec.DecodeError) as error:
        raise AerodetError(f"{path}: cannot be read as a zip file of results: {error}") from None


class _Box(msgspec.Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    x: float
    y: float
    w: float
    h: float


class _Entry(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int | str
    bbox: _Box
    score: float
    category_name: str | None = None


def _read_json(path: Path) -> Results:
    entries = read_json(path, list[_Entry])
    columns = [map(attrgetter(name), entries) for name in ("bbox.x", "bbox.y", "bbox.w", "bbox.h", "score")]
    table = np.array([np.fromiter(column, float, len(entries)) for column in columns]).T
    images, image_of = _factorise(map(attrgetter("image_id"), entries))
    given = set(map(attrgetter("category_name"), entries))
    if None in given and len(given) > 1:
        row = next(row for row, entry in enumerate(entries, 1) if entry.category_name is None)
        raise AerodetError(f"{path}, row {row}: has no category_name, though other rows have one")
    is_named = None not in given
    categories, category_of = _factorise(map(attrgetter("category_name" if is_named else "category_id"), entries))
    names = {name: name for name in categories} if is_named else None
    lines, files = np.arange(1, len(entries) + 1), [path] * len(images)
    return Results(
        "coco", images, categories, table[:, :4], table[:, 4], image_of, category_of, lines, files, names
    )


def _csv_rows(path: Path) -> Iterable[tuple[int, list[str]]]:
    """Yield the line number and the cells, in the order of `CSV_COLUMNS`, of each row below the header."""
    text = read_text(path)
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        headers = ([cell.strip().lower() for cell in row] for row in reader)
        header = next((cells for cells in headers if set(CSV_COLUMNS) <= set(cells)), None)
        if header is None:
            continue
        places = [header.index(name) for name in CSV_COLUMNS]
        for row in filter(lambda row: any(map(str.strip, row)), reader):
            if len(row) <= max(places) or any(map(str.strip, row[len(header) :])):
                raise AerodetError(f"{path}, row {reader.line_num}: has {len(row)} cells, not {len(header)}")
            yield reader.line_num, [row[place].strip() for place in places]
        return
    raise AerodetError(f"{path}: has no header row with the columns {', '.join(CSV_COLUMNS)}")


def _read_csv(path: Path) -> Results:
    image_column, name_column, numbers, lines = [], [], [], []
    try:
        for line, (file, frame, name, *cells) in _csv_rows(path):
            try:
                numbers.append([float(cell.replace(",", ".")) for cell in cells])  # some spreadsheets write 0,5
                image_column.append(f"{file.rpartition('.')[0]}/{int(float(frame)):06d}" if frame else file)
            except (ValueError, OverflowError):
                raise AerodetError(f"{path}, row {line}: the frame, score and corners must be numbers") from None
            name_column.append(plain_text(name))
            lines.append(line)
    except csv.Error as error:
        raise AerodetError(f"{path}: not a valid CSV file: {error}") from None
    table = np.array(numbers, float).reshape(-1, 5)
    (images, image_of), (categories, category_of) = _factorise(image_column), _factorise(name_column)
    boxes, files, names = to_sized(table[:, 1:]), [path] * len(images), {name: name for name in categories}
    return Results(
        "csv", images, categories, boxes, table[:, 0], image_of, category_of, np.array(lines, int), files, names
    )


def _within_output_folder(folder: Path) -> Path:
    """Return the results in `folder` if it is one that `detect --out` filled, and else `folder` itself."""
    if not holds(folder, ".txt"):
        if (folder / "results" / NAMES_FILE).is_file():
            return folder / "results"
        for name in ("results.json", "results.csv"):
            if (folder / name).is_file():
                return folder / name
    return folder


def read_any(path: Path, choose: Chooser, problems: list[Problem]) -> Results:
    """Return the results at `path`, in whichever format they are.

    Args:
        path: A folder or zip file of text files, a COCO result JSON, a CSV file, or the output folder of `detect`.
        choose: Picks the text files to read.
        problems: Receives the faults in text files.
    """
    if not path.exists():
        raise AerodetError(f"{path}: no such result folder or file")
    path = _within_output_folder(path) if path.is_dir() else path
    if path.is_dir():
        return _read_folder(path, choose, problems)
    if path.suffix.lower() == ".zip":
        return _read_zip(path, choose, problems)
    return _read_csv(path) if path.suffix.lower() in (".csv", ".tsv") else _read_json(path)
