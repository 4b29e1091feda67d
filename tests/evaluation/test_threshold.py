import numpy as np
import pytest

from aerodet.evaluation.tables import Detections
from aerodet.evaluation.threshold import THRESHOLDS, ClassCurves
from helpers import record

CLASSES = ["car", "van"]


@pytest.mark.parametrize("seed", range(10))
def test_the_best_threshold_has_the_best_f1_of_the_detections_that_it_keeps(seed):
    rng = np.random.default_rng(seed)
    boxes, labels = np.array([[15.0 * place, 10, 10, 20] for place in range(12)]), np.arange(12) % 2
    hit, scores = rng.random((2, 12)) < 0.6, rng.random((2, 12))
    found = [Detections(boxes + np.outer(~hits, [0, 50, 0, 0]), each, labels) for hits, each in zip(hit, scores)]
    curves = ClassCurves.of("coco", [record(boxes, labels)] * 2, found, CLASSES)

    def f1(label, threshold):
        kept = (scores >= threshold) & (labels == label)
        return 2 * (kept & hit).sum() / (kept.sum() + 12)

    expected = np.array([[f1(label, threshold) for threshold in THRESHOLDS] for label in (0, 1)])
    assert np.array([curves.f1[name] for name in CLASSES]) == pytest.approx(expected)
    threshold, best = curves.best()
    assert (f1(0, threshold) + f1(1, threshold)) / 2 == pytest.approx(best) == expected.mean(0).max()
