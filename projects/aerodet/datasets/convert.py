"""Writing any data set as COCO or YOLO."""

import json
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import yaml

from aerodet.datasets.records import Kind, Split
from aerodet.errors import AerodetError
from aerodet.files import write_text
from aerodet.ops.box_forms import to_sized


def _file_names(split: Split) -> list[Path]:
    names = [Path(record.name + record.path.suffix) for record in split.records]
    stem, count = Counter(name.with_suffix("").as_posix().lower() for name in names).most_common(1)[0]
    if count > 1:
        raise AerodetError(f"{split.source}: {count} images are called {stem}")
    return names


def _write_coco(folder: Path, name: str, split: Split, files: list[Path], left_out: Counter) -> None:
    images: list[dict] = []
    annotations: list[dict] = []
    for image_id, (record, file) in enumerate(zip(split.records, files), 1):
        images.append(dict(id=image_id, file_name=file.as_posix(), width=record.width, height=record.height))
        for box, label, kind in zip(
            to_sized(record.corners()).round(6).tolist(), record.labels.tolist(), record.kinds.tolist()
        ):
            if kind == Kind.REGION:
                images[-1].setdefault("ignored_regions", []).append(box)
            elif kind == Kind.FLAWED:
                left_out[Kind.FLAWED] += 1
            else:
                entry = dict(id=len(annotations) + 1, image_id=image_id, category_id=label + 1, bbox=box)
                entry |= dict(area=box[2] * box[3], iscrowd=int(kind in (Kind.CROWD, Kind.IGNORED)))
                annotations.append(entry | ({"ignore": True} if kind == Kind.UNSURE else {}))
    content = dict(images=images, categories=[dict(id=i, name=n) for i, n in enumerate(split.classes, 1)])
    write_text(
        folder / "annotations" / f"{name}.json",
        json.dumps(content | (dict(annotations=annotations) if split.labelled else {})),
    )


def _write_yolo(folder: Path, name: str, split: Split, files: list[Path], left_out: Counter) -> None:
    for record, file in zip(split.records if split.labelled else (), files):
        left_out.update(map(Kind, record.kinds[record.kinds != Kind.OBJECT].tolist()))
        objects = record.select(record.kinds == Kind.OBJECT)
        shares = to_sized(objects.corners()) / ([record.width, record.height] * 2)
        rows = (
            f"{label} {x + w / 2:.7f} {y + h / 2:.7f} {w:.7f} {h:.7f}\n"
            for label, (x, y, w, h) in zip(objects.labels.tolist(), shares.tolist())
        )
        write_text(folder / "labels" / name / file.with_suffix(".txt"), "".join(rows))


WRITERS = {"coco": _write_coco, "yolo": _write_yolo}


def convert(splits: dict[str, Split], format: str, out: Path) -> Counter:
    """`out` appears whole or not at all. Returns how many boxes of each kind the format could not take."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise AerodetError(f"{out}: already exists; choose a new folder")
    classes = list(dict.fromkeys(name for split in splits.values() for name in split.classes))
    left_out: Counter = Counter()
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=f".{out.name}.") as scratch:
        folder, entries = Path(scratch, "data"), {}
        for name, split in splits.items():
            name, files = "train" if name == "all" and format == "yolo" else name, _file_names(split)
            WRITERS[format](folder, name, split.with_classes(classes), files, left_out)
            for record, file in zip(split.records, files):
                (folder / "images" / name / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(record.path, folder / "images" / name / file)
            if split.labelled:
                entries["test" if name == "test-dev" else name] = f"images/{name}"
        if format == "yolo":
            text = yaml.safe_dump(
                {**entries, "names": dict(enumerate(classes))}, sort_keys=False, allow_unicode=True
            )
            write_text(folder / "data.yaml", text)
        folder.replace(out)
    return left_out
