"""Result files, matched with the ground truth by the names of their images and classes; and submissions."""

import unicodedata
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from aerodet.datasets.formats.visdrone import CLASSES as VISDRONE_CLASSES
from aerodet.datasets.records import Problem, Record, Split, raise_errors
from aerodet.errors import AerodetError
from aerodet.evaluation.image_index import NOT_FOUND, ImageIndex
from aerodet.evaluation.result_formats import (
    NAMES_FILE,
    has_visdrone_numbers,
    names_record,
    visdrone_categories,
    visdrone_rows,
)
from aerodet.evaluation.result_readers import Results, first_number, read_any
from aerodet.evaluation.tables import Detections
from aerodet.files import atomic_write, printable, write_text

_NOTHING = "0,0,1,1,0,0,-1,-1\n"  # of a category that is not scored: the toolkit fails on an empty file
_LEFT_OUT = -1
_LARGEST = 1e9


def submission_files(path: Path, records: Sequence[Record], classes: Sequence[str]) -> list[Path]:
    """Return the files that `write_submission` writes for the same arguments."""
    if path.suffix.lower() == ".zip":
        return [path]
    files = [path / f"{record.name}.txt" for record in records]
    return files if has_visdrone_numbers(classes) else [*files, path / NAMES_FILE]


def write_submission(
    path: Path, records: Sequence[Record], detections: Sequence[Detections], classes: Sequence[str]
) -> None:
    """Write one file per image, as the VisDrone server takes them: in a zip file if `path` is one, else a folder.

    The server expects no other file. So a zip file has the class names in its comment, and a folder gets
    `NAMES_FILE` only if the numbers are not VisDrone's own, when it is of no use to the server anyway.
    """
    files = {f"{r.name}.txt": visdrone_rows(found, classes) or _NOTHING for r, found in zip(records, detections)}
    names = names_record("visdrone", classes)
    if path.suffix.lower() != ".zip":
        if not has_visdrone_numbers(classes):
            write_text(path / NAMES_FILE, names)
        for name, text in files.items():
            write_text(path / name, text)
        return
    with atomic_write(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        if len(names.encode()) <= zipfile.ZIP_MAX_COMMENT:  # type: ignore[attr-defined]
            archive.comment = names.encode()
        else:
            archive.writestr(NAMES_FILE, names)
        for name, text in files.items():
            archive.writestr(printable(name), text)


def _spelling(name: str) -> str:
    """Return a class's name without the differences that editors make: case, spaces and Unicode forms."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _stated_names(given: Sequence[str], results: Results, path: Path) -> dict[Any, str]:
    """Return the name of each number, from a user's list of NAME or NUMBER=NAME."""
    if results.names:
        raise AerodetError(f"{path}: carries its own class names, so --result-classes would have no effect")
    names, number = {}, first_number(results.format)
    for item in given:
        stated, equals, name = item.partition("=")
        if equals and stated.isdecimal():
            number, item = int(stated), name
        if number in names:
            raise AerodetError(f"--result-classes gives the number {number} two names")
        names[number] = item
        number += 1
    return names


def _implied_names(results: Results, split: Split, by_ids: bool) -> dict[Any, str] | None:
    """Return the names that bare numbers must stand for, or None if that is in doubt.

    `by_ids` says that the results name images by the ids of the label file, and so were made for that file.
    """
    classes, used = split.classes, set(results.categories)
    file_ids = {number: classes[label] for number, label in (split.category_ids or {}).items()}
    if results.format == "coco" and file_ids and by_ids:
        return file_ids
    if results.format == "visdrone":
        used.discard(0)
    counted = dict(enumerate(classes, first_number(results.format)))
    if results.format != "yolo" and has_visdrone_numbers(classes):
        official = dict(zip(visdrone_categories(classes), classes))
        rival = file_ids if file_ids and results.format == "coco" else counted
        only_official_fits = not used <= rival.keys()
        both_agree = all(official.get(number) == rival.get(number) for number in used)
        is_visdrones_own = results.format == "visdrone" and len(classes) == len(VISDRONE_CLASSES)
        if only_official_fits or both_agree or is_visdrones_own:
            return official
    if not used or (len(classes) == 1 and used <= counted.keys()):
        return counted
    return None


def _unscored_numbers(results: Results, names: Mapping[Any, str]) -> Sequence[int]:
    """Return the categories that use up an image's allowance of detections, as one more class without truths."""
    if results.format != "visdrone":
        return []
    is_official = names.items() <= dict(enumerate(VISDRONE_CLASSES, 1)).items()
    return range(12) if is_official else [0]


def _labels(
    results: Results,
    path: Path,
    names: Mapping[Any, str],
    unscored: Sequence[int],
    classes: Sequence[str],
    problems: list[Problem],
) -> np.ndarray:
    """Return the place in `classes` of each of the results' categories, by its name in `names`."""
    places = {_spelling(name): label for label, name in enumerate(classes)}
    places |= {name: label for label, name in enumerate(classes)}
    by_number = dict.fromkeys(unscored, len(classes))
    by_number |= {key: places.get(name, places.get(_spelling(name), _LEFT_OUT)) for key, name in names.items()}
    labels = np.array([by_number.get(category, _LEFT_OUT) for category in results.categories], np.int64)
    counts = np.bincount(results.category_of, minlength=len(labels))
    for place in np.flatnonzero(labels == _LEFT_OUT):
        category = results.categories[place]
        if category in names:
            cause = (
                f"class '{names[category]}' is not in the ground truth; its {counts[place]:,} boxes are left out"
            )
            problems.append(Problem(path, None, cause))
        else:
            row = int(np.argmax(results.category_of == place))
            problems.append(results.problem(row, f"the category must be one of {list(names)}, not {category!r}"))
    return labels


def _require_common_class(path: Path, names: Sequence[str], classes: Sequence[str]) -> None:
    if names and {_spelling(name) for name in names}.isdisjoint(_spelling(name) for name in classes):
        raise AerodetError(
            f"{path}: has no class in common with the ground truth: its classes are {', '.join(names)}, "
            f"and the ground truth's are {', '.join(classes)}"
        )


def _report_images(results: Results, slots: np.ndarray, split: Split, path: Path, problems: list[Problem]) -> None:
    has_files = results.format in ("visdrone", "yolo")
    example = split.records[0].name if split.records else "NAME"
    if has_files and not len(slots):
        raise AerodetError(f"{path}: has no result file for any image, such as {example}.txt")
    unknown = np.flatnonzero(slots == NOT_FOUND)
    for place in unknown:
        image = results.images[place]
        # An unknown id shows that the results were made for another label file.
        if not isinstance(image, str) or len(unknown) == len(slots):
            row = int(np.argmax(results.image_of == place))
            raise AerodetError(str(results.problem(row, f"{split.source} has no image {image!r}")))
        problems.append(Problem(Path(image), None, "image that the ground truth lacks, skipped"))
    for file in results.unmatched:
        problems.append(Problem(file, None, "result file without an image in the ground truth, skipped"))
    cause = (
        "image without a result file, taken as having no detections" if has_files else "image without detections"
    )
    covered = set(slots.tolist())
    problems.extend(
        Problem(each.path, None, cause) for slot, each in enumerate(split.records) if slot not in covered
    )


def _boxes_in_pixels(results: Results, slot_of: np.ndarray, split: Split) -> np.ndarray:
    if results.format != "yolo":
        return results.boxes
    sizes = np.array([(record.width, record.height) * 2 for record in split.records], float)
    if sizes[slot_of].max(initial=0) >= _LARGEST:
        raise AerodetError(f"{split.source}: states no image sizes, which YOLO results need")
    return results.boxes * sizes[slot_of]


def read_results_as(
    path: Path, split: Split, classes: Sequence[str], rename: Mapping[str, str], given: Sequence[str] = ()
) -> tuple[list[Detections], list[Problem]]:
    """Read results, and number their classes as in `classes`, by name. Other classes are left out, and reported.

    Args:
        path: Results in any format that `detect` or `write_submission` writes.
        split: The ground truth, with its classes as its files have them.
        classes: The classes to score.
        rename: What some of the split's classes are called in `classes`.
        given: The names of the results' numbers, in order or each as NUMBER=NAME, if they carry none.

    Returns:
        One entry per record of `split`, and what should be reported.
    """
    problems: list[Problem] = []
    index = ImageIndex(split)

    def known(images: Sequence[str]) -> list[str]:
        return [image for image, slot in zip(images, index.slots(images, path)) if slot != NOT_FOUND]

    results = read_any(path, known, problems)
    slots = index.slots(results.images, path)
    _report_images(results, slots, split, path, problems)
    raise_errors(problems)

    names = _stated_names(given, results, path) if given else results.names
    if names is not None:  # a model's own, which may have been renamed already
        renamed = {key: name if name in classes else rename.get(name, name) for key, name in names.items()}
        _require_common_class(path, list(renamed.values()), classes)
    elif names := _implied_names(results, split, all(image in index.ids for image in results.images)):
        renamed = {key: rename.get(name, name) for key, name in names.items()}
    else:
        raise AerodetError(
            f"{path}: has class numbers but no names, and the numbering is in doubt. Give the names in the order "
            f"of the model's numbers: with `score --result-classes`, in classes.txt among result files, or as "
            f"category_name in JSON. The ground truth has {', '.join(split.classes)}."
        )
    unscored = _unscored_numbers(results, names)
    labels = _labels(results, path, renamed, unscored, classes, problems)[results.category_of]

    slot_of = slots[results.image_of]
    boxes, scores = _boxes_in_pixels(results, slot_of, split), results.scores
    is_sound = (np.abs(boxes).max(1, initial=0) < _LARGEST) & (np.abs(scores) < _LARGEST)
    for row in np.flatnonzero(~is_sound | (boxes[:, 2:] < 0).any(1)).tolist():
        problems.append(results.problem(row, "holds NaN, a number beyond 1e9, or a negative width or height"))
    raise_errors(problems)

    rows = np.flatnonzero((labels != _LEFT_OUT) & (slot_of != NOT_FOUND))
    rows = rows[np.argsort(slot_of[rows], kind="stable")]
    starts = np.searchsorted(slot_of[rows], np.arange(1, len(split.records)))
    return [Detections(boxes[part], scores[part], labels[part]) for part in np.split(rows, starts)], problems


def read_results(path: Path, split: Split, given: Sequence[str] = ()) -> tuple[list[Detections], list[Problem]]:
    """Return what `read_results_as` does, for the split's own classes."""
    return read_results_as(path, split, split.classes, {}, given)
