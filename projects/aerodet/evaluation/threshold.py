"""Precision and F1 against recall and score, and the score threshold of the best F1."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from aerodet.datasets.records import Record
from aerodet.evaluation.curves import Curve, sampled_precision
from aerodet.evaluation.protocols import get_protocol
from aerodet.evaluation.scoring import Evaluation
from aerodet.evaluation.tables import Detections

MIN_F1 = 0.05  # a model that stays below this has no threshold worth keeping
THRESHOLDS = np.arange(1001) / 1000


def _f1_by_threshold(curve: Curve, scores: np.ndarray) -> np.ndarray:
    """The F1 of the detections that each of `THRESHOLDS` keeps. `scores` are the counted ones', best first.

    Ultralytics' curve is interpolated between detections instead, so it peaks where no threshold gives that F1.
    """
    kept = np.searchsorted(-scores, -THRESHOLDS, "right")
    hits = np.searchsorted(curve.places, kept, "right")
    return 2 * hits / (kept + curve.truths)


@dataclass
class ClassCurves:
    """By class name and at IoU 0.5: `precision` at `RECALL_STEPS`, and `f1` at `THRESHOLDS`."""

    precision: dict[str, np.ndarray]
    f1: dict[str, np.ndarray]

    @classmethod
    def of(
        cls,
        protocol_name: str,
        records: Sequence[Record],
        detections: Sequence[Detections],
        classes: Sequence[str],
    ) -> "ClassCurves":
        """Return the curves of the classes that have objects, with the truths of that protocol."""
        protocol = replace(get_protocol(protocol_name), thresholds=(0.5,))
        classes = protocol.classes(classes)
        evaluation = Evaluation(protocol, records, detections, len(classes))
        ((curves, counted),) = evaluation.curves(protocol.whole)
        names = [classes[label] for label in curves]
        precision = dict(zip(names, map(sampled_precision, curves.values())))
        scores = evaluation.counted_scores(counted)
        f1 = {classes[label]: _f1_by_threshold(curve, scores[label]) for label, curve in curves.items()}
        return cls(precision, f1)

    def best(self) -> tuple[float, float] | None:
        """Return the threshold at which the classes' mean F1 is highest, and that F1; None below `MIN_F1`."""
        mean = np.mean(list(self.f1.values()), axis=0) if self.f1 else np.zeros(1)
        if mean.max() < MIN_F1:
            return None
        ties = np.flatnonzero(mean >= mean.max() - 1e-9)
        return float(THRESHOLDS[ties[len(ties) // 2]]), float(mean.max())
