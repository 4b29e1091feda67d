"""Precision-recall curves, and each evaluator's way to integrate one."""

from typing import NamedTuple

import numpy as np

RECALL_STEPS = np.linspace(0, 1, 101)
SCORE_STEPS = np.linspace(0, 1, 1000)


class Curve(NamedTuple):
    """One class at one threshold. Precision only peaks at true positives, so their places say it all."""

    places: np.ndarray  # of the true positives among the counted detections, from 1
    counted: int  # detections that are not excused
    truths: int

    @property
    def final_recall(self) -> float:
        return len(self.places) / self.truths

    def envelope(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the recall at each true positive, and the best precision from there onward."""
        hits = np.arange(1, len(self.places) + 1)
        return hits / self.truths, np.maximum.accumulate((hits / self.places)[::-1])[::-1]

    def points(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the recall and the precision at every counted detection."""
        hits = np.bincount(self.places - 1, minlength=self.counted).cumsum()
        return hits / self.truths, hits / np.arange(1, self.counted + 1)


def exact_area(curve: Curve) -> float:
    """Return the area under the curve's envelope, which is the AP of VOC and of VisDrone."""
    return float(curve.envelope()[1].sum() / curve.truths)


def sampled_precision(curve: Curve) -> np.ndarray:
    """Return the curve's envelope at each of `RECALL_STEPS`."""
    recall, precision = curve.envelope()
    return np.append(precision, 0)[np.searchsorted(recall, RECALL_STEPS)]


def sampled_area(curve: Curve) -> float:
    """Return the mean of the `sampled_precision`, which is COCO's AP."""
    return float(sampled_precision(curve).mean())


def trapezoid_area(curve: Curve, drop_at_final_recall: bool) -> float:
    """Return Ultralytics' AP: the envelope at every detection, joined by lines and sampled at 101 recalls.

    False alarms add no recall, so the line from one true positive to the next starts at the last false alarm
    between them. The envelope there is already that of the next true positive.
    """
    if not len(curve.places):
        return 0.0
    recall, precision = curve.envelope()
    hits = len(recall)
    reached = np.searchsorted(recall, RECALL_STEPS, "right")  # true positives up to each sampled recall
    within = reached < hits
    following = reached[within]
    previous = np.maximum(following - 1, 0)
    adjacent = curve.places[following] == curve.places[previous] + 1
    start = np.where(adjacent, precision[previous], precision[following])
    samples = np.zeros(len(RECALL_STEPS))
    samples[within] = start + (precision[following] - start) * (RECALL_STEPS[within] * curve.truths - following)
    if not drop_at_final_recall and hits < curve.truths:  # a slope from the last detection to (1, 0)
        samples[~within] = hits / curve.counted * (1 - RECALL_STEPS[~within]) / (1 - recall[-1])
    return float((samples.sum() - (samples[0] + samples[-1]) / 2) / (len(samples) - 1))


def against_score(curve: Curve, scores: np.ndarray) -> np.ndarray:
    """Return precision, recall and F1, (3, 1000), at `SCORE_STEPS`. `scores` are the counted detections'."""
    if not curve.counted:
        return np.zeros((3, len(SCORE_STEPS)))
    recall, precision = curve.points()
    precision = np.interp(-SCORE_STEPS, -scores, precision, left=1)
    recall = np.interp(-SCORE_STEPS, -scores, recall, left=0)
    return np.stack([precision, recall, 2 * precision * recall / (precision + recall + 1e-16)])


def best_f1_step(mean_f1: np.ndarray) -> int:
    """Return the place in `SCORE_STEPS` at which `mean_f1` is highest, once smoothed as Ultralytics does."""
    return int(np.convolve(np.pad(mean_f1, 50, "edge"), np.ones(101) / 101, "valid").argmax())
