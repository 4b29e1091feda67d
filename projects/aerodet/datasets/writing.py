"""The files of a COCO or YOLO data set, for `convert` and `prelabel` to lay out."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml

from aerodet.datasets.record_images import read_record_image
from aerodet.datasets.records import Kind, Record, Split
from aerodet.files import atomic_path
from aerodet.media.images import write_image
from aerodet.ops.box_forms import to_sized

# The kinds of box that each format has no place for.
LEFT_OUT = {"coco": {Kind.FLAWED}, "yolo": set(Kind) - {Kind.OBJECT}}


def copy_image(record: Record, path: Path) -> None:
    """Put the image of `record` at `path`: its file as it is, or the pixels of its window."""
    if record.window:
        write_image(path, read_record_image(record))
    else:
        with atomic_path(path) as partial:
            shutil.copyfile(record.path, partial)


def coco_text(split: Split, files: Sequence[Path]) -> str:
    """Return the JSON for `split`, whose images are called `files`. Boxes are cut to their image."""
    images: list[dict] = []
    annotations: list[dict] = []
    for image_id, (record, file) in enumerate(zip(split.records, files), 1):
        images.append(dict(id=image_id, file_name=file.as_posix(), width=record.width, height=record.height))
        boxes = to_sized(record.corners()).round(6).tolist()
        for box, label, kind in zip(boxes, record.labels.tolist(), record.kinds.tolist()):
            if kind == Kind.REGION:
                images[-1].setdefault("ignored_regions", []).append(box)
            elif kind not in LEFT_OUT["coco"]:
                entry = dict(id=len(annotations) + 1, image_id=image_id, category_id=label + 1, bbox=box)
                entry |= dict(
                    area=box[2] * box[3], segmentation=[], iscrowd=int(kind in (Kind.CROWD, Kind.IGNORED))
                )
                annotations.append(entry | ({"ignore": True} if kind == Kind.UNSURE else {}))
    categories = [dict(id=number, name=name, supercategory="") for number, name in enumerate(split.classes, 1)]
    content = dict(info={}, licenses=[], images=images, categories=categories)
    return json.dumps(content | (dict(annotations=annotations) if split.labelled else {}))


def yolo_rows(record: Record) -> str:
    """Return the text of the label file for the objects of `record`, cut to its image."""
    corners, labels = record.targets()
    shares = to_sized(corners) / ([record.width, record.height] * 2)
    return "".join(
        f"{label} {x + w / 2:.7f} {y + h / 2:.7f} {w:.7f} {h:.7f}\n"
        for label, (x, y, w, h) in zip(labels.tolist(), shares.tolist())
    )


def yolo_yaml(folders: Mapping[str, str], classes: Sequence[str]) -> str:
    """Return the `data.yaml` for the image `folders` of each split. Ultralytics demands both `train` and `val`."""
    content = {"train": None, "val": None, **folders, "names": dict(enumerate(classes))}
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
