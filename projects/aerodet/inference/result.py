"""What a detector finds in one image, and the forms that it can be turned into."""

import json
import weakref
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from PIL import Image

from aerodet.errors import AerodetError
from aerodet.extras import require
from aerodet.inference.plan import Plan
from aerodet.media.drawing import annotate, backdrop
from aerodet.media.inputs import ImageSource, load_image, size_of
from aerodet.media.pixels import AUTOMATIC, PixelRules
from aerodet.media.rasters import Raster


class Origin:
    """The way back to a result's image. It keeps no pixels alive, so that a program may keep many results."""

    def __init__(self, source: ImageSource | None = None, rules: PixelRules = AUTOMATIC) -> None:
        self._source = weakref.ref(source) if isinstance(source, np.ndarray | Image.Image) else source
        self.rules = rules

    def source(self) -> ImageSource | None:
        return self._source() if isinstance(self._source, weakref.ref) else self._source

    def __reduce__(self) -> tuple[type, tuple]:
        is_in_memory = isinstance(self._source, weakref.ref | memoryview)
        return Origin, (None if is_in_memory else self._source, self.rules)


@dataclass
class Result:
    """One image's detections, best first. `len` counts them, and `result[mask]` keeps some.

    Attributes:
        boxes: (N, 4) as x1, y1, x2, y2 in the image's own pixels.
        scores: (N,), from 0 to 1.
        labels: (N,) places in `classes`.
        names: The name of each detection's class.
        ids: (N,) from 1, in a tracked video; else None.
        classes: All of the detector's class names.
        size: The image's width and height.
        plan: The scale and tiles at which the image was looked at.
        frame: In a video, the frame's number from 1.
        seconds: In a video, the frame's time.
        image: In a video, the frame's BGR pixels.
    """

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    names: list[str]
    ids: np.ndarray | None = None
    classes: tuple[str, ...] = field(default=(), repr=False)
    size: tuple[int, int] = (0, 0)
    plan: Plan | None = None
    frame: int | None = None
    seconds: float | None = None
    image: np.ndarray | None = field(default=None, repr=False, compare=False)
    origin: Origin = field(default_factory=Origin, repr=False, compare=False)

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, which: Any) -> "Result":
        """Return the detections that a boolean mask, a slice, a row number or a list of row numbers picks."""
        rows = np.atleast_1d(np.arange(len(self))[which])
        return replace(
            self,
            boxes=self.boxes[rows],
            scores=self.scores[rows],
            labels=self.labels[rows],
            names=[self.names[row] for row in rows],
            ids=None if self.ids is None else self.ids[rows],
        )

    def to_dicts(self) -> list[dict[str, Any]]:
        """Return each detection's `class`, `score` and `box` in plain types, and in a video `frame` and `id`."""
        boxes, scores = self.boxes.astype(float).round(2).tolist(), self.scores.astype(float).round(6).tolist()
        ids = [None] * len(self) if self.ids is None else self.ids.tolist()
        rows = (
            {"class": name, "score": score, "box": box, "frame": self.frame, "id": id}
            for name, score, box, id in zip(self.names, scores, boxes, ids)
        )
        return [{key: value for key, value in row.items() if value is not None} for row in rows]

    def to_json(self) -> str:
        """Return `to_dicts` as JSON text."""
        return json.dumps(self.to_dicts())

    def to_supervision(self) -> Any:
        """Return a `supervision.Detections`, with the names as its `class_name` and the ids as `tracker_id`."""
        return require("supervision", "supervision").Detections(
            xyxy=self.boxes.copy(),
            confidence=self.scores.copy(),
            class_id=self.labels.copy(),
            tracker_id=None if self.ids is None else self.ids.copy(),
            data={"class_name": np.array(self.names, str)},
        )

    def picture(self, image: ImageSource | None = None) -> np.ndarray:
        """Return a new BGR array with the boxes and a legend, as `detect` draws them.

        Args:
            image: What to draw on. By default it is the result's own file or video frame, or the array or PIL
                image that was passed, as long as the program still holds that.
        """
        source = self.origin.source() if image is None else image
        pixels = self.image if source is None else load_image(source, self.origin.rules)
        if pixels is None:
            raise AerodetError("the result's image is no longer in memory; pass it, as in result.picture(image)")
        try:
            shown = backdrop(pixels)
        finally:
            if isinstance(pixels, Raster):
                pixels.close()
        size = self.size if all(self.size) else size_of(pixels)
        return annotate(shown, self.boxes, self.labels, self.classes, self.scores, self.ids, size)


def count_objects(results: Iterable[Result]) -> dict[str, int]:
    """Return how many objects of each class the results hold. Of one tracked video, each id counts once."""
    counts: Counter[str] = Counter()
    tracked: dict[int, str] = {}
    for result in results:
        if result.ids is None:
            counts.update(result.names)
        else:
            tracked.update(zip(result.ids.tolist(), result.names))
    return dict(counts + Counter(tracked.values()))
