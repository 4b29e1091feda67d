"""Writing any data set as COCO or YOLO."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from aerodet.datasets.layout import Layout
from aerodet.datasets.records import Kind, Record, Split
from aerodet.datasets.splits import read_split
from aerodet.datasets.writing import LEFT_OUT, coco_text, copy_image, yolo_rows, yolo_yaml
from aerodet.errors import AerodetError
from aerodet.files import write_text
from aerodet.outputs import Job, claim_folder


def with_train_and_val(layout: Layout, splits: dict[str, Split]) -> dict[str, Split]:
    """Return the `splits` of `layout` with those that Ultralytics trains on, held out as `aerodet train` would."""
    pool = layout.pool
    if pool is None or not splits[pool].labelled:
        return splits
    others = {name: split for name, split in splits.items() if name != pool}
    if "val" in splits:  # beside trainval, which includes it
        held_out = {record.path for record in splits["val"].records}
        records = [record for record in splits[pool].records if record.path not in held_out]
        return {"train": replace(splits[pool], records=records), **others}
    try:
        return {"train": read_split(layout, "train"), "val": read_split(layout, "val"), **others}
    except AerodetError:  # too few images to hold any out
        return splits


def _file_name(record: Record) -> Path:
    """Ultralytics finds a label file by the last `images` in its image's path, so inner ones are left out."""
    *folders, stem = record.name.split("/")
    suffix = ".png" if record.window else record.path.suffix
    return Path(*(folder for folder in folders if folder.lower() != "images"), stem + suffix)


def _file_names(split: Split) -> list[Path]:
    names = [_file_name(record) for record in split.records]
    for stem, count in Counter(name.with_suffix("").as_posix().lower() for name in names).most_common(1):
        if count > 1:
            raise AerodetError(f"{split.source}: {count} images are called {stem}")
    return names


def _yolo_folders(splits: dict[str, Split]) -> dict[str, str]:
    labelled = [name for name, split in splits.items() if split.labelled]
    return {
        "test" if name == "test-dev" and "test" not in labelled else name: f"images/{name}" for name in labelled
    }


def convert(splits: dict[str, Split], format: str, out: Path, job: Job | None = None) -> Counter:
    """Write a data set with copies of its images. What makes it a data set is written last.

    Args:
        splits: What to write, by the name of each split.
        format: "coco" or "yolo".
        out: The folder to write into.
        job: The command that asks, which decides what earlier output may be replaced.

    Returns:
        How many boxes of each `Kind` the format could not take.
    """
    classes = list(dict.fromkeys(name for split in splits.values() for name in split.classes))
    splits = {
        "train" if name == "all" and format == "yolo" and "train" not in splits else name: split.with_classes(
            classes
        )
        for name, split in splits.items()
    }
    files = {name: _file_names(split) for name, split in splits.items()}
    records = [record for split in splits.values() for record in split.records]
    for folder in dict.fromkeys(record.path.parent for record in records):
        if out.resolve().is_relative_to(folder.resolve()):
            raise AerodetError(f"{out}: would write into the data folder {folder}; choose another with --out")
    if format == "yolo" and not classes:
        raise AerodetError(f"{next(iter(splits.values())).source}: has no classes, which YOLO needs")
    planned = [f"images/{name}" for name in splits]
    if format == "yolo":
        planned += ["data.yaml", *(f"labels/{name}" for name in splits)]
    else:
        planned += [f"annotations/{name}.json" for name in splits]
    job = job or Job("data convert", dict(to=format, sources=[s.source for s in splits.values()]), dataset=True)
    with claim_folder(out, job, planned, inputs=[record.path for record in records]):
        for name, split in splits.items():
            for record, file in zip(split.records, files[name]):
                copy_image(record, out / "images" / name / file)
                if format == "yolo" and split.labelled:
                    write_text(out / "labels" / name / file.with_suffix(".txt"), yolo_rows(record))
        if format == "yolo":
            write_text(out / "data.yaml", yolo_yaml(_yolo_folders(splits), classes))
        else:
            for name, split in splits.items():
                write_text(out / "annotations" / f"{name}.json", coco_text(split, files[name]))
    return Counter(Kind(kind) for record in records for kind in record.kinds.tolist() if kind in LEFT_OUT[format])
