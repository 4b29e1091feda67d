import numpy as np
import pytest

from aerodet.datasets.records import Kind
from aerodet.evaluation import matching
from aerodet.evaluation.protocols import PROTOCOLS
from aerodet.evaluation.regions import _covered_share
from aerodet.evaluation.scoring import Evaluation, score
from aerodet.evaluation.tables import Detections
from helpers import record


def found(boxes, labels=None, scores=None):
    scores = np.linspace(0.9, 0.5, len(boxes)) if scores is None else np.array(scores)
    return Detections(np.array(boxes, float).reshape(-1, 4), scores, np.array(labels or [0] * len(boxes), int))


def test_400_perfect_detections_score_full_marks():
    boxes = [(10 * (i % 20), 10 * (i // 20), 8, 8) for i in range(400)]
    scores = score("visdrone", [record(boxes, [0] * 400, height=200)], [found(boxes)], ["car"]).overall
    assert (scores["AP"], scores["AR500"], scores["AR100"]) == pytest.approx((1, 1, 0.25))


def test_ignored_regions_excuse_detections_in_visdrone_only():
    truth = record([(10, 10, 20, 20), (100, 0, 100, 100)], [0, -1], [Kind.OBJECT, Kind.REGION])
    detections = [found([(120, 10, 20, 20), (10, 10, 20, 20)])]
    assert score("visdrone", [truth], detections, ["car"]).overall["AP"] == 1
    assert score("coco", [truth], detections, ["car"]).overall["AP"] == 0.5


def test_visdrone_weights_classes_by_images_and_counts_flagged_truths():
    box, far = (10, 10, 20, 20), (100, 10, 60, 60)
    truths = [record([box, far], [0, 1]), record([box, far], [0, 0], [Kind.OBJECT, Kind.IGNORED])]
    detections = [found([box]), found([(110, 20, 9, 9), (130, 20, 9, 9), box])]
    scores = score("visdrone", truths, detections, ["car", "bus"])
    assert scores.per_class["AP"] == pytest.approx({"car": 2 / 3, "bus": 0})
    assert scores.overall["AP"] == pytest.approx(4 / 9)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_no_detections_score_zero_and_no_truths_score_nothing(protocol):
    assert score(protocol, [record([(1, 1, 9, 9)], [0])], [Detections.none()], ["a", "b"]).overall["AP50"] == 0
    assert np.isnan(score(protocol, [record([], [])], [found([(1, 1, 9, 9)])], ["a"]).overall["AP50"])


@pytest.mark.parametrize("seed", range(10))
def test_matching_equals_the_plain_loop(seed, monkeypatch):
    monkeypatch.setattr(matching, "PAIRS_AT_ONCE", 50)
    rng = np.random.default_rng(seed)

    def boxes(count):  # few different values, for many ties
        return np.concatenate([rng.integers(0, 5, (count, 2)), rng.integers(6, 10, (count, 2))], 1) * 1.5

    truth = record(boxes(25), rng.integers(2, size=25))
    detections = found(boxes(40), rng.integers(2, size=40).tolist(), rng.integers(9, size=40) / 10)
    evaluation = Evaluation(PROTOCOLS["coco"], [truth], [detections], 2)
    expected = {}
    for index, ((x, y, w, h), label) in enumerate(zip(evaluation.found.boxes, evaluation.found.labels)):
        best = 0.6
        for other, (u, v, p, q) in enumerate(truth.boxes):
            shared = max(min(x + w, u + p) - max(x, u), 0) * max(min(y + h, v + q) - max(y, v), 0)
            free = other not in [taken for who, taken in expected.items() if who != index]
            if truth.labels[other] == label and free and shared / (w * h + p * q - shared) >= best:
                best, expected[index] = shared / (w * h + p * q - shared), other
    (matched,) = evaluation.matches((0, 1e10), 100, [0.6])
    assert len(expected) > 10 and dict(zip(matched.found.tolist(), matched.truth.tolist())) == expected


@pytest.mark.parametrize("seed", range(5))
def test_region_cover_equals_the_toolkits_mask(seed):
    rng = np.random.default_rng(seed)
    regions, boxes = rng.integers(0, 45, (4, 4)), rng.integers(-6, 130, (200, 4)) / 2
    mask = np.zeros((41, 61), bool)  # indexed from 1
    for x, y, w, h in regions.clip(1):
        mask[y : y + h + 1, x : x + w + 1] = True
    expected = []
    for x, y, w, h in np.floor(boxes + 0.5).clip(1).astype(int):
        x, y = min(x, 60), min(y, 40)
        expected.append(mask[y + 1 : y + h + 1, x + 1 : x + w + 1].sum() / (w * h))
    assert _covered_share(boxes, regions.astype(float), np.array([60, 40])) == pytest.approx(expected)
