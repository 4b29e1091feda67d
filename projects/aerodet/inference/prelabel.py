"""A model's detections as a first draft of labels: a data set to correct in a labelling tool, and to train on."""

import os
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from aerodet.datasets.records import Record, Split
from aerodet.datasets.writing import coco_text, copy_image, yolo_rows, yolo_yaml
from aerodet.errors import AerodetError
from aerodet.files import atomic_write, write_text
from aerodet.inference.detector import Detector
from aerodet.inference.result import Result
from aerodet.inference.sources import plan
from aerodet.media.images import IMAGE_SUFFIXES, image_size
from aerodet.ops.box_forms import to_sized
from aerodet.outputs import Job, claim_folder

_IMAGE_FOLDERS = {"yolo": "images", "coco": "images/train"}
_COCO_FILE = "annotations/instances_train.json"
_LABEL_FILES = {"yolo": ("labels", "classes.txt", "data.yaml", "cvat.zip"), "coco": (_COCO_FILE,)}
_MAX_NAME_BYTES = 230  # of 255, to leave room for a number and a suffix
_PIXELS_AT_ONCE = 50_000_000

OnError = Callable[[AerodetError], None]


def find_images(sources: Sequence[str | Path], out: Path) -> list[Path]:
    """Return the images of some files, folders and globs, but for the copies that an earlier run left in `out`."""
    copies = (out / "images").resolve()
    images = [path for path in plan(sources, out, videos=False) if not path.resolve().is_relative_to(copies)]
    if not images:
        raise AerodetError(f"{copies}: the copies would land among the images to label; choose another --out")
    for path in images:
        if not path.name.lower().endswith(IMAGE_SUFFIXES):
            raise AerodetError(f"{path}: is not an image; to label a video, save its frames as images first")
    return images


def _flat_names(images: Sequence[Path]) -> dict[Path, str]:
    """A name for each copy, all in one folder as Label Studio needs. Namesakes start with their folders' names."""
    base = os.path.commonpath([path.parent for path in images])
    counts = Counter(path.stem.lower() for path in images)
    flat, used = {}, {"classes"}  # which labelling tools keep for classes.txt
    for path in images:
        name = (
            path.stem if counts[path.stem.lower()] == 1 else "_".join(path.relative_to(base).with_suffix("").parts)
        )
        # A name is a line of UTF-8 text in the label files, and one that starts with a dot would be hidden.
        stem = (
            re.sub(r"[\\\n\r]", "_", os.fsencode(name)[:_MAX_NAME_BYTES].decode(errors="ignore")).lstrip(".")
            or "_"
        )
        unique, number = stem, 1
        while unique.lower() in used:
            number += 1
            unique = f"{stem}_{number}"
        used.add(unique.lower())
        flat[path] = unique
    return flat


def _groups(sizes: Mapping[Path, tuple[int, int]]) -> Iterator[list[Path]]:
    """Runs of images that may be in memory together."""
    group: list[Path] = []
    pixels = 0
    for path, (width, height) in sizes.items():
        if group and pixels + width * height > _PIXELS_AT_ONCE:
            yield group
            group, pixels = [], 0
        group.append(path)
        pixels += width * height
    if group:
        yield group


def _detect(detector: Detector, paths: list[Path], on_error: OnError) -> dict[Path, Result]:
    """The results of those of `paths` that can be decoded."""
    try:
        return dict(zip(paths, detector(paths)))
    except AerodetError as error:
        if len(paths) == 1:
            on_error(error)
            return {}
    return {path: result for each in paths for path, result in _detect(detector, [each], on_error).items()}


def _draft(detector: Detector, names: Mapping[Path, str], on_error: OnError) -> Iterator[Record]:
    sizes = {}
    for path in names:
        try:
            sizes[path] = image_size(path)
        except AerodetError as error:
            on_error(error)
    for group in _groups(sizes):
        for path, result in _detect(detector, group, on_error).items():
            boxes = to_sized(result.boxes.astype(float).round(2))
            record = Record(names[path], path, *sizes[path], boxes, result.labels, np.zeros(len(boxes), np.int8))
            yield record.select(boxes[:, 2:].min(1) > 0)


def _write_yolo(out: Path, split: Split, files: Sequence[Path]) -> None:
    """The folder is what Label Studio imports. The zip file is CVAT's "YOLO 1.1", without the images."""
    names = "".join(f"{name}\n" for name in split.classes)
    with atomic_write(out / "cvat.zip") as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for record in split.records:
            rows = yolo_rows(record)
            write_text(out / "labels" / f"{record.name}.txt", rows)
            archive.writestr(f"obj_train_data/{record.name}.txt", rows)
        settings = (
            f"classes = {len(split.classes)}\ntrain = data/train.txt\nnames = data/obj.names\nbackup = backup/\n"
        )
        archive.writestr("obj.data", settings)
        archive.writestr("obj.names", names)
        archive.writestr("train.txt", "".join(f"data/obj_train_data/{name}\n" for name in files))
    write_text(out / "classes.txt", names)
    write_text(out / "data.yaml", yolo_yaml({"train": "images"}, split.classes))


def prelabel(
    detector: Detector,
    images: Sequence[Path],
    format: str,
    out: Path,
    job: Job,
    on_error: OnError,
    classes: Sequence[str] = (),
) -> Split:
    """Write a data set of copies of some images, with one box for each object that `detector` finds in them.

    Args:
        detector: The model, with its threshold and tiles.
        images: The image files, as `find_images` gives them.
        format: "yolo" or "coco".
        out: The folder to write into.
        job: The command that asks, which decides what earlier output may be replaced.
        on_error: Called for each image that cannot be read, which is left out.
        classes: The data set's classes; by default all of the detector's.

    Returns:
        What was written.
    """
    with claim_folder(out, job, ["images", *_LABEL_FILES[format]], inputs=images):
        drafts = tqdm(
            _draft(detector, _flat_names(images), on_error), total=len(images), disable=None, leave=False
        )
        chosen = [name for name in detector.classes if name in classes] or detector.classes
        split = Split(out, detector.classes, list(drafts)).with_classes(chosen)
        if not split.records:
            raise AerodetError(f"{out}: not written, since none of the images could be read")
        # Label Studio passes over `.JPG`, which is how drones spell it.
        files = [Path(record.name + record.path.suffix.lower()) for record in split.records]
        for record, file in zip(split.records, files):
            copy_image(record, out / _IMAGE_FOLDERS[format] / file)
        if format == "yolo":
            _write_yolo(out, split, files)
        else:
            write_text(out / _COCO_FILE, coco_text(split, files))
    return split
