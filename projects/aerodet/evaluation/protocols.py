"""The scoring protocols, as data over one matcher. docs/scoring.md says what each means."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import numpy as np

from aerodet.datasets.records import Kind, Split
from aerodet.errors import AerodetError
from aerodet.evaluation.curves import Curve, exact_area, sampled_area, trapezoid_area

ANY_AREA = (0.0, 1e10)


@dataclass(frozen=True)
class Protocol:
    name: str
    area_under: Callable[[Curve], float]
    limit: int
    # Which `limit` detections count: the best of each image and class, the best of each image, or its first.
    limit_per: Literal["class", "image", "file"]
    recall_limits: tuple[int, ...] = ()
    thresholds: tuple[float, ...] = tuple(np.linspace(0.5, 0.95, 10).tolist())
    whole: tuple[float, float] = (-np.inf, np.inf)
    size_bins: dict[str, tuple[float, float]] = field(default_factory=dict)
    bin_keys: tuple[str, ...] = ("AP{}",)
    regular_kinds: tuple[Kind, ...] = (Kind.OBJECT, Kind.FLAWED, Kind.UNSURE)
    # The kinds of truth that excuse detections. This wins over `regular_kinds`; any other kind is not seen.
    ignored_kinds: tuple[Kind, ...] = ()
    # Those of them that excuse any number of detections, by intersection over the detection's area.
    reusable_kinds: tuple[Kind, ...] = ()
    ignored_count_as_truths: bool = False
    excuse_inside_any_ignored: bool = False
    drop_in_regions: bool = False
    weight_by_images: bool = False
    ties: Literal["first", "last"] = "last"
    nominate_only: bool = False
    report_f1: bool = False
    report_each_threshold: bool = False
    one_class: str | None = None  # all classes count as this one

    def classes(self, names: Sequence[str]) -> Sequence[str]:
        return [self.one_class] if self.one_class and len(names) > 1 else names


_VISDRONE = Protocol(
    "visdrone",
    exact_area,
    limit=500,
    limit_per="file",
    recall_limits=(1, 10, 100, 500),
    ignored_kinds=(Kind.IGNORED, Kind.UNSURE, Kind.CROWD),
    reusable_kinds=(Kind.IGNORED, Kind.UNSURE, Kind.CROWD),
    ignored_count_as_truths=True,
    drop_in_regions=True,
    weight_by_images=True,
)
_ULTRALYTICS = Protocol(
    "ultralytics",
    partial(trapezoid_area, drop_at_final_recall=True),
    limit=300,
    limit_per="image",
    ties="first",
    report_f1=True,
)
_ULTRALYTICS_8_3 = replace(
    _ULTRALYTICS,
    name="ultralytics-8.3",
    area_under=partial(trapezoid_area, drop_at_final_recall=False),
    nominate_only=True,
)
_COCO = Protocol(
    "coco",
    sampled_area,
    limit=100,
    limit_per="class",
    recall_limits=(1, 10, 100),
    whole=ANY_AREA,
    size_bins={"s": (0, 32**2), "m": (32**2, 96**2), "l": (96**2, 1e10)},
    bin_keys=("AP{}", "AR{}"),
    ignored_kinds=(Kind.CROWD,),
    reusable_kinds=(Kind.CROWD,),
)
_AITOD = replace(
    _COCO,
    name="aitod",
    limit=1500,
    recall_limits=(),
    size_bins={"vt": (0, 8**2), "t": (8**2, 16**2), "s": (16**2, 32**2), "m": (32**2, 1e10)},
    bin_keys=("AP{}",),
)
_TINYPERSON = replace(
    _COCO,
    name="tinyperson",
    limit=200,
    recall_limits=(),
    thresholds=(0.25, 0.5, 0.75),
    whole=(1, 1e10),
    size_bins={
        "tiny": (1, 20**2),
        "tiny1": (1, 8**2),
        "tiny2": (8**2, 12**2),
        "tiny3": (12**2, 20**2),
        "small": (20**2, 32**2),
        "reasonable": (32**2, 1e10),
    },
    one_class="person",
    ignored_kinds=(Kind.IGNORED, Kind.UNSURE, Kind.CROWD, Kind.REGION),
    excuse_inside_any_ignored=True,
    report_each_threshold=True,
)
PROTOCOLS = {p.name: p for p in (_VISDRONE, _COCO, _AITOD, _TINYPERSON, _ULTRALYTICS, _ULTRALYTICS_8_3)}


def get_protocol(name: str) -> Protocol:
    """Return the protocol of that name, or refuse with the names that there are."""
    if name not in PROTOCOLS:
        raise AerodetError(f"no protocol named {name!r}; choose from {', '.join(PROTOCOLS)}")
    return PROTOCOLS[name]


def fitting_protocols(format: str, split: Split) -> tuple[str, ...]:
    """Return the protocol whose cap on detections and size bins suit `split`, then the one most people quote."""
    if format == "visdrone":
        return ("visdrone", "ultralytics-8.3")
    if len(split.classes) == 1 and any((record.kinds == Kind.UNSURE).any() for record in split.records):
        return ("tinyperson", "ultralytics")
    objects = [record.select(record.kinds == Kind.OBJECT) for record in split.records]
    crowded = max(np.bincount(each.labels).max(initial=0) for each in objects) > PROTOCOLS["coco"].limit
    areas = np.concatenate([each.boxes[:, 2] * each.boxes[:, 3] for each in objects])
    return ("aitod" if crowded or (areas < 16**2).sum() > len(areas) / 2 else "coco", "ultralytics")
