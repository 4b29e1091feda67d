"""What every reader yields."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from pathlib import Path

import numpy as np

from aerodet.errors import AerodetError
from aerodet.media.pixels import PixelRules
from aerodet.ops.box_forms import to_corners

NO_CLASS = -1


class Kind(IntEnum):
    """What a labelled box is. Only an OBJECT is a training target; each protocol scores the rest its own way."""

    OBJECT = 0
    FLAWED = 1  # without area, outside the image or repeated; the official evaluators still count it
    IGNORED = 2  # an object of its class that VisDrone gives the score 0, or VOC calls difficult
    CROWD = 3  # COCO's `iscrowd`
    REGION = 4  # an ignored region, of no class
    UNSURE = 5  # TinyPerson's `ignore` and `uncertain`, which pycocotools does not read


@dataclass
class Record:
    """One image. Boxes are (N, 4) float64 as x, y, w, h in its own pixels, as the label file has them.

    A turned box or a polygon is the upright box around it.
    """

    name: str
    path: Path
    width: int
    height: int
    boxes: np.ndarray
    labels: np.ndarray
    kinds: np.ndarray
    areas: np.ndarray | None = None  # where the file states them
    id: int | str | None = None  # where the file states one
    window: tuple[int, int, int, int] | None = None  # x1, y1, x2, y2, if the image is only a part of its file
    pixel_rules: PixelRules = field(default_factory=PixelRules)

    @property
    def long_side(self) -> int:
        return max(self.width, self.height)

    def select(self, keep: np.ndarray) -> "Record":
        areas = None if self.areas is None else self.areas[keep]
        return replace(self, boxes=self.boxes[keep], labels=self.labels[keep], kinds=self.kinds[keep], areas=areas)

    def corners(self) -> np.ndarray:
        """Return all boxes as x1, y1, x2, y2, cut to the image."""
        return to_corners(self.boxes).clip(0, [self.width, self.height] * 2)

    def targets(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the corners and the labels of the objects, which leaves out ignored and flawed boxes."""
        keep = self.kinds == Kind.OBJECT
        return self.corners()[keep], self.labels[keep]


@dataclass(frozen=True)
class Problem:
    """An error stops training and scoring. Anything else is handled as `cause` says, and reported."""

    file: Path
    row: int | None
    cause: str
    error: bool = False

    @property
    def place(self) -> str:
        return str(self.file) if self.row is None else f"{self.file}, row {self.row}"

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}"

    @classmethod
    def of(cls, file: Path, error: AerodetError) -> "Problem":
        return cls(file, None, str(error).removeprefix(f"{file}: "), error=True)


def raise_errors(problems: Sequence[Problem]) -> None:
    """Raise the first of `problems` that is an error, with a count of the others."""
    errors = [problem for problem in problems if problem.error]
    if errors:
        more = (
            f" (and {len(errors) - 1} more errors; `aerodet data check` lists those in labels)"
            if len(errors) > 1
            else ""
        )
        raise AerodetError(f"{errors[0]}{more}")


def summarise(problems: Sequence[Problem]) -> list[str]:
    """Return one line per cause, with its count and first places."""
    by_cause = defaultdict(list)
    for problem in problems:
        by_cause[problem.cause].append(problem)
    lines = []
    for cause, same in by_cause.items():
        places = [p.file.name + ("" if p.row is None else f" row {p.row}") for p in same[:3]]
        lines.append(f"{len(same)} × {cause}: {', '.join(places)}{', …' if len(same) > 3 else ''}")
    return lines


@dataclass
class Split:
    source: Path
    classes: tuple[str, ...]
    records: list[Record]
    problems: list[Problem] = field(default_factory=list)
    labelled: bool = True
    category_ids: dict | None = None  # a COCO file's own ids, to labels
    made_by: str | None = None  # how aerodet chose its images, where the folder does not say

    def summary(self) -> list[str]:
        objects, part = sum(self.class_counts().values()), f" ({self.made_by})" if self.made_by else ""
        heading = f"{self.source}{part}: {len(self.records):,} images, {objects:,} objects"
        return [heading, *(f"  {line}" for line in summarise(self.problems))]

    def class_counts(self) -> dict[str, int]:
        labels = np.concatenate([np.empty(0, int), *(r.labels[r.kinds == Kind.OBJECT] for r in self.records)])
        return dict(zip(self.classes, np.bincount(labels, minlength=len(self.classes)).tolist()))

    def with_classes(self, classes: Sequence[str], rename: Mapping[str, str] | None = None) -> "Split":
        """Return the split with its labels numbered as in `classes`, matched by name after `rename`.

        Objects of other classes are left out, and reported.
        """
        classes = tuple(classes)
        names = [(rename or {}).get(name, name) for name in self.classes]
        if classes == tuple(names) == self.classes:
            return self
        # The last entry keeps NO_CLASS, which is -1, as it is.
        renumber = np.array([classes.index(name) if name in classes else -2 for name in names] + [NO_CLASS])
        records, problems = [], list(self.problems)
        for record in self.records:
            labels = renumber[record.labels]
            for label in record.labels[labels == -2]:
                cause = f"'{self.classes[label]}' is not among the chosen classes, left out"
                problems.append(Problem(record.path, None, cause))
            records.append(replace(record, labels=labels).select(labels != -2))
        return replace(self, classes=classes, records=records, problems=problems, category_ids=None)


def join(splits: Sequence[Split], source: Path) -> Split:
    """Return one split with the images and the classes of all."""
    classes = tuple(dict.fromkeys(name for split in splits for name in split.classes))
    records = [record for split in splits for record in split.with_classes(classes).records]
    return Split(source, classes, records, [problem for split in splits for problem in split.problems])


def evenly_spread(total: int, count: int) -> list[int]:
    """Return up to `count` places among `total`, from the first to the last."""
    return np.unique(np.linspace(0, total - 1, count).round().astype(int)).tolist()
