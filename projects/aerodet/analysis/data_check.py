"""What is in a data set, what is wrong with it, and how much of it is too small to learn."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from aerodet.datasets.identity import shared_images
from aerodet.datasets.layout import Layout
from aerodet.datasets.records import Kind, Problem, Split
from aerodet.datasets.unused import unused_images
from aerodet.errors import AerodetError
from aerodet.evaluation.report import table

STRIDES = {"with_p2": (4, 8, 16, 32), "without_p2": (8, 16, 32)}
_SHOWN_PER_CAUSE = 20


@dataclass
class DataReport:
    layout: Layout
    size: int
    splits: dict[str, Split] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    corners: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))  # of all objects, at `size`

    @property
    def classes(self) -> dict[str, int]:
        totals: Counter = Counter()
        for split in self.splits.values():
            totals.update(split.class_counts())
        return dict(totals)

    @property
    def sides(self) -> np.ndarray:
        return np.sqrt((self.corners[:, 2:] - self.corners[:, :2]).prod(1))

    def first_box(self) -> list[float] | None:
        """Return the first object as x1, y1, x2, y2 in its image's pixels, to compare with its label file."""
        boxes = (box for split in self.splits.values() for record in split.records for box in record.targets()[0])
        return next((box.round(4).tolist() for box in boxes), None)

    def too_small(self) -> dict[str, float]:
        """Return the share of objects that contain no grid point, and so get no positive in training."""
        shares = {}
        for name, strides in STRIDES.items():
            cells = self.corners[:, None] / np.array(strides)[:, None] - 0.5
            reached = (np.ceil(cells[..., 2:]) - np.floor(cells[..., :2]) > 1).all(2).any(1)
            shares[name] = float(1 - reached.mean()) if len(reached) else 0.0
        return shares

    def as_dict(self) -> dict[str, Any]:
        kinds = Counter(kind for s in self.splits.values() for r in s.records for kind in r.kinds.tolist())
        return dict(
            format=self.layout.format,
            images=sum(len(split.records) for split in self.splits.values()),
            objects=len(self.corners),
            classes=self.classes,
            class_count=len(self.classes),
            first_box=self.first_box(),
            ignored_regions=kinds[Kind.REGION],
            ignored_objects=kinds[Kind.IGNORED] + kinds[Kind.UNSURE] + kinds[Kind.CROWD],
            splits={
                name: dict(
                    images=len(split.records), objects=sum(split.class_counts().values()), labelled=split.labelled
                )
                for name, split in self.splits.items()
            },
            image_size=self.size,
            median_side=float(np.median(self.sides)) if len(self.corners) else None,
            too_small=self.too_small(),
            problems=[dict(file=str(p.file), row=p.row, cause=p.cause, error=p.error) for p in self.problems],
        )

    def as_text(self) -> str:
        facts, counts = self.as_dict(), [split.class_counts() for split in self.splits.values()]
        rows: list[list[object]] = [["images", *(len(s.records) for s in self.splits.values()), facts["images"]]]
        rows += [["objects", *(sum(each.values()) for each in counts), facts["objects"]]]
        rows += [
            [f"  {name}", *(each.get(name, 0) for each in counts), total] for name, total in self.classes.items()
        ]
        lines = [f"{self.layout.root}: {self.layout.format} format", table(["", *self.splits, "total"], rows)]
        regions, flagged = facts["ignored_regions"], facts["ignored_objects"]
        lines.append(f"Not targets: {regions:,} ignored regions, {flagged:,} flagged objects")
        if len(self.corners):
            small = facts["too_small"]
            lines.append(
                f"At {self.size} px the median object is {facts['median_side']:.1f} px. Too small to learn: "
                f"{small['with_p2']:.1%} with a P2 level, {small['without_p2']:.1%} without."
            )
        by_cause = defaultdict(list)
        for problem in sorted(self.problems, key=lambda problem: not problem.error):
            by_cause[problem.error, problem.cause].append(problem)
        for (error, cause), same in by_cause.items():
            lines.append(f"\n{'ERROR' if error else 'note'}, {len(same):,} × {cause}")
            lines += [f"  {problem.place}" for problem in same[:_SHOWN_PER_CAUSE]]
            if len(same) > _SHOWN_PER_CAUSE:
                lines.append(f"  … and {len(same) - _SHOWN_PER_CAUSE:,} more, which --json lists")
        return "\n".join(lines if self.problems else [*lines, "No problems found."])

    def plot(self, path: Path) -> None:
        from aerodet.media.figures import chart

        labels = dict(xlabel=f"√(width × height) in pixels at image size {self.size}", ylabel="objects")
        with chart(path, title=f"Object sizes in {self.layout.root.absolute().name}", **labels) as axes:
            axes.hist(self.sides.clip(1, self.size), np.geomspace(1, self.size, 50).tolist(), color="steelblue")
            for stride, colour, level in ((4, "darkgreen", "P2"), (8, "firebrick", "P3")):
                axes.axvline(stride, color=colour, linestyle="--", label=f"{level} stride")
            ticks = [2**power for power in range(int(np.log2(self.size)) + 1)]
            axes.set_xscale("log")
            axes.set_xticks(ticks, map(str, ticks))
            axes.legend()


def check(layout: Layout, size: int) -> DataReport:
    """Read every split of `layout`, and return its counts and problems for training at `size` pixels."""
    if size <= 0:
        raise AerodetError(f"the image size must be positive, not {size}")
    report = DataReport(layout, size)
    for name in layout.splits:
        try:
            report.splits[name] = layout.readers[name]()
            report.problems += report.splits[name].problems
        except AerodetError as error:
            file, _, cause = str(error).partition(": ")
            report.problems.append(Problem(Path(file), None, cause, error=True))
    if len(report.splits) == len(layout.splits):  # else the images of the unread split would all be named
        report.problems += unused_images(layout, report.splits.values())
    if len(report.splits) > 1:
        report.problems += shared_images(report.splits)
    spellings = defaultdict(list)
    for name in report.classes:
        spellings[name.lower()].append(name)
    for names in spellings.values():
        if len(names) > 1:
            report.problems.append(Problem(layout.root, None, f"the classes {names} differ only in letter case"))
    report.problems = list(dict.fromkeys(report.problems))
    records = [record for split in report.splits.values() for record in split.records]
    report.corners = np.concatenate([report.corners, *(r.targets()[0] * size / r.long_side for r in records)])
    return report
