"""From a predictor's boxes to results: the threshold, the wanted classes, and their names."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from aerodet.inference.plan import Plan
from aerodet.inference.predictor import Predictor
from aerodet.inference.result import Result
from aerodet.media.inputs import size_of
from aerodet.media.rasters import Raster


@dataclass
class Finder:
    """Gives a `Result` for each image that is ready for the network.

    Args:
        predictor: Finds the boxes.
        classes: The model's class names.
        wanted: Whether each of them is kept.
        as_tested: Leave the predictor's own threshold as it is, and only drop boxes afterwards.
    """

    predictor: Predictor
    classes: tuple[str, ...]
    wanted: np.ndarray
    as_tested: bool = False

    def __call__(
        self,
        images: Sequence[np.ndarray | Raster],
        conf: float,
        plan: Plan | None = None,
        all_classes: bool = False,
    ) -> list[Result]:
        """Return the detections above `conf` in each 8-bit BGR array or open raster, by `plan` if given."""
        rules = self.predictor.rules if self.as_tested else self.predictor.rules._replace(conf=conf)
        results = []
        for image, (used, found) in zip(images, self.predictor.run(images, rules, plan)):
            if conf > rules.conf:
                found = found.take(found.scores > conf)
            if not all_classes:
                found = found.take(self.wanted[found.labels])
            names = self.names(found.labels)
            results.append(Result(*found, names, classes=self.classes, size=size_of(image), plan=used))
        return results

    def names(self, labels: np.ndarray) -> list[str]:
        """Return the class name of each label."""
        return [self.classes[label] for label in labels.tolist()]
