import numpy as np
import pytest

from aerodet.ops.one_box import one_box_each


def iou(a, b):
    both = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    return both / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - both)


def test_a_second_class_goes_and_a_rider_stays():
    van, car, motorcycle, rider = [1, 0, 41, 20], [0, 0, 40, 20], [100, 10, 110, 30], [100, 6, 110, 26]
    boxes = np.array([van, car, motorcycle, rider], np.float32)
    assert one_box_each(boxes, np.array([0.4, 0.9, 0.6, 0.5]), np.arange(4)).tolist() == [1, 2, 3]
    assert one_box_each(boxes[:0], np.empty(0), np.empty(0, int)).tolist() == []


@pytest.mark.parametrize("threshold", [0.3, 0.7])
def test_it_matches_the_plain_loop(threshold):
    random = np.random.default_rng(0)
    starts = random.integers(0, (30, 12), (300, 2))
    boxes = np.column_stack([starts, starts + random.uniform(8, 30, (300, 2))])
    scores, labels = random.random(300).round(2), random.integers(3, size=300)
    kept = []
    for row in sorted(range(300), key=lambda row: -scores[row]):
        if not any(labels[k] != labels[row] and iou(boxes[k], boxes[row]) > threshold for k in kept):
            kept.append(row)
    assert one_box_each(boxes, scores, labels, threshold).tolist() == kept and len(kept) < 250
