"""What the readers share: pairing images with label files, and checking boxes."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from aerodet.datasets.formats.rows import report
from aerodet.datasets.records import Kind, Problem, Record, Split
from aerodet.errors import AerodetError
from aerodet.files import list_files, read_text
from aerodet.media.images import IMAGE_SUFFIXES, image_size, list_images
from aerodet.outputs import without_outputs

Reader = Callable[[], Split]
# Fills a blank record's boxes from a label file, and returns the row that each box came from.
LabelParser = Callable[[Path, Record, list[Problem]], np.ndarray]


def with_notes(readers: dict[str, Reader], notes: Sequence[Problem]) -> dict[str, Reader]:
    """Return `readers` whose splits also report `notes`, which are about the data set as a whole."""

    def read(reader: Reader) -> Split:
        split = reader()
        split.problems[:0] = notes
        return split

    return {name: partial(read, reader) for name, reader in readers.items()}


def is_box(box: Sequence[float]) -> bool:
    """Return whether the numbers of `box` are neither NaN nor absurdly large."""
    return sum(map(abs, box)) < 1e9


def key_of(path: Path, folder: Path) -> str:
    """Return the path below `folder` without its suffix."""
    return "/".join(path.parts[len(folder.parts) :]).rpartition(".")[0]


def label_files(folder: Path, suffix: str) -> dict[str, Path]:
    """Return the label files in and below `folder`, by their lower-case keys."""
    return {key_of(path, folder).lower(): path for path in list_files(folder, (suffix,))}


def own_images(folder: Path) -> list[Path]:
    """Return the images in and below `folder`, but for the pictures that aerodet has drawn."""
    return without_outputs(list_images(folder))


def own_labels(folder: Path, suffix: str) -> dict[str, Path]:
    """Return the `label_files` of `folder`, but for the results that aerodet has written."""
    return {key_of(path, folder).lower(): path for path in without_outputs(list_files(folder, (suffix,)))}


def named_images(folder: Path) -> list[tuple[str, Path]]:
    """Return the `own_images` of `folder`, each after its name."""
    return [(key_of(path, folder), path) for path in own_images(folder)]


def read_list(path: Path) -> list[str]:
    """Return the names in a file that has one a line, with forward slashes."""
    return [line.strip().replace("\\", "/") for line in read_text(path).splitlines() if line.strip()]


def listed_images(
    images: Sequence[tuple[str, Path]], listing: Path, problems: list[Problem]
) -> list[tuple[str, Path]]:
    """Return those of the named `images` that the file `listing` names, with or without folder and suffix."""
    known = {name.lower(): (name, path) for name, path in images}
    chosen = {}
    for row, line in enumerate(read_list(listing), 1):
        key = line.lower().rpartition(".")[0] if line.lower().endswith(IMAGE_SUFFIXES) else line.lower()
        key = key if key in known else key.rpartition("/")[2]
        if key in known and key not in chosen:
            chosen[key] = known[key]
        else:
            problems.append(
                Problem(listing, row, f"{'repeated name' if key in known else 'no such image'}, skipped")
            )
    return list(chosen.values())


def note_stated_size(record: Record, stated: Sequence[Any], problems: list[Problem]) -> None:
    """The image's own size is the one used. Labels made for its unturned pixels would all be misplaced."""
    if all(isinstance(side, int | float) and side > 0 for side in stated) and tuple(stated) != (
        record.width,
        record.height,
    ):
        turned = tuple(stated) == (record.height, record.width)
        cause = "swap its width and height: check that they fit it" if turned else "state another size than it has"
        problems.append(Problem(record.path, None, f"the image's labels {cause}"))


def blank_record(name: str, path: Path, width: int, height: int) -> Record:
    """Return the record of an image without boxes."""
    return Record(name, path, width, height, np.empty((0, 4)), np.empty(0, np.int64), np.empty(0, np.int8))


def flag_flaws(record: Record, file: Path, rows: np.ndarray, problems: list[Problem]) -> None:
    """Mark the objects that cannot be trained on, and report them and the ones cut to the image."""
    objects = record.kinds == Kind.OBJECT
    start, size = record.boxes[:, :2], record.boxes[:, 2:]
    end, limit = start + size, np.array([record.width, record.height])
    empty = objects & (size <= 0).any(1)
    outside = objects & ~empty & ((end <= 0) | (start >= limit)).any(1)
    cut = objects & ~empty & ~outside & ((start < -1) | (end > limit + 1)).any(1)
    table = np.column_stack([record.boxes, record.labels, record.kinds])
    order = np.lexsort(table.T)
    repeated = np.zeros_like(objects)
    repeated[order[1:]] = (table[order[1:]] == table[order[:-1]]).all(1)
    repeated &= objects & ~empty & ~outside
    record.kinds[empty | outside | repeated] = Kind.FLAWED
    for found, cause in (
        (empty, "box with zero or negative width or height, dropped"),
        ((record.kinds == Kind.REGION) & (size <= 0).any(1), "ignored region with zero width or height"),
        (outside, "box outside the image, dropped"),
        (repeated, "repeated box, dropped"),
        (cut, "box reaches past the image's edge, cut to it"),
    ):
        if found.any():
            report(problems, file, rows[found], cause)


def read_pairs(
    source: Path,
    classes: Sequence[str],
    images: Sequence[tuple[str, Path]],
    labels: dict[str, Path] | None,
    parse: LabelParser,
    *,
    report_unused: bool = True,
) -> Split:
    """Return a split of a format that has one label file an image.

    Args:
        source: The folder or list that messages name.
        classes: The names of the labels that `parse` gives.
        images: Each image's name and file.
        labels: The label files, by the lower-case names of their images; None if the split has no labels.
        parse: Reads one label file.
        report_unused: Whether a label file without an image is a problem.
    """
    split = Split(source, tuple(classes), [], labelled=labels is not None)
    problems = split.problems
    seen: dict[str, Path] = {}
    for name, path in images:
        key = name.lower()
        if key in seen:
            problems.append(Problem(path, None, f"has the same name as {seen[key]}", error=True))
            continue
        seen[key] = path
        try:
            record = blank_record(name, path, *image_size(path))
        except AerodetError as error:
            problems.append(Problem.of(path, error))
            continue
        split.records.append(record)
        if labels and key in labels:
            flag_flaws(record, labels[key], parse(labels[key], record, problems), problems)
        elif labels is not None:
            problems.append(Problem(path, None, "image without a label file, taken as background"))
    if labels and report_unused:
        unused = (file for key, file in labels.items() if key not in seen)
        problems.extend(Problem(file, None, "label file without an image, skipped") for file in unused)
    if not images:
        problems.append(Problem(source, None, "holds no images", error=True))
    elif labels is not None and labels.keys().isdisjoint(seen):
        problems.append(Problem(source, None, "no image has a label file of the same name", error=True))
    return split
