"""Detecting on many files."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from aerodet.errors import AerodetError
from aerodet.evaluation.results import visdrone_rows
from aerodet.evaluation.tables import Detections
from aerodet.files import write_text
from aerodet.images import list_images, read_image, write_image
from aerodet.inference.drawing import annotate

if TYPE_CHECKING:
    from aerodet.inference.detector import Detector


def plan(sources: Sequence[Path], out: Path) -> dict[Path, str]:
    """Each image, with a name for its outputs that no other has."""
    out = out.resolve()
    images: list[Path] = []
    for source in sources:
        if not source.exists():
            raise AerodetError(f"{source}: no such file or folder")
        source = Path(os.path.abspath(source))
        found = list_images(source) if source.is_dir() else [source]
        if out == source.resolve() or any(image.parent.resolve() == out for image in found[:1]):
            raise AerodetError(f"{out}: holds the source images; choose another --out")
        if out in source.resolve().parents and source.resolve().relative_to(out).parts[0] in (
            "pictures",
            "results",
        ):
            raise AerodetError(f"{source}: the outputs would overwrite it; choose another --out")
        if source.resolve() in out.parents:  # not our own pictures from last time
            found = [image for image in found if out / "pictures" not in image.resolve().parents]
        if not found:
            raise AerodetError(f"{source}: holds no images")
        images += found
    base = Path(os.path.commonpath([image.parent for image in images]))
    names: dict[Path, str] = {}
    used: set[str] = set()
    for image in dict.fromkeys(images):
        name = image.relative_to(base).with_suffix("").as_posix()
        while name.lower() in used:
            name += f"_{image.suffix[1:]}"
        used.add(name.lower())
        names[image] = name
    return names


def detect_files(
    detector: "Detector", names: dict[Path, str], out: Path, on_error: Callable[[AerodetError], None]
) -> tuple[int, int]:
    """Write `pictures/NAME.jpg` and `results/NAME.txt`; return the numbers of images done and of objects."""
    done = objects = 0
    for path, name in tqdm(names.items(), unit="image", disable=None, leave=False):
        try:
            image = read_image(path)
        except AerodetError as error:
            on_error(error)
            continue
        result = detector(image)
        found = Detections.from_corners(result.boxes, result.scores, result.labels)
        write_text(out / "results" / f"{name}.txt", visdrone_rows(found, detector.classes))
        picture = annotate(image, result.boxes, result.labels, detector.classes, result.scores)
        write_image(out / "pictures" / f"{name}.jpg", picture)
        done, objects = done + 1, objects + len(result.scores)
    return done, objects
