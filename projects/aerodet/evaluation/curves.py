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
        """Recall, and the best precision from there onward, at each true positive."""
        hits = np.arange(1, len(self.places) + 1)
        return hits / self.truths, np.maximum.accumulate((hits / self.places)[::-1])[::-1]

    def points(self) -> tuple[np.ndarray, np.ndarray]:
        """Recall and precision at every counted detection."""
        hits = np.bincount(self.places - 1, minlength=self.counted).cumsum()
        return hits / self.truths, hits / np.arange(1, self.counted + 1)


def exact_area(curve: Curve) -> float:
    return float(curve.envelope()[1].sum() / curve.truths)


def sampled_precision(curve: Curve) -> np.ndarray:
    recall, precision = curve.envelope()
    return np.append(precision, 0)[np.searchsorted(recall, RECALL_STEPS)]


def sampled_area(curve: Curve) -> float:
    return float(sampled_precision(curve).mean())


def trapezoid_area(curve: Curve, drop_at_final_recall: bool) -> float:
    if not curve.counted:
        return 0.0
    recall, precision = curve.points()
    tail = [recall[-1], 1] if drop_at_final_recall else [1]
    precision = np.maximum.accumulate(np.concatenate([[1], precision, [0] * len(tail)])[::-1])[::-1]
    samples = np.interp(RECALL_STEPS, np.concatenate([[0], recall, tail]), precision)
    return float((samples[1:] + samples[:-1]).mean() / 2)


def against_score(curve: Curve, scores: np.ndarray) -> np.ndarray:
    """Precision, recall and F1, (3, 1000), at each of SCORE_STEPS. `scores` are the counted detections'."""
    if not curve.counted:
        return np.zeros((3, len(SCORE_STEPS)))
    recall, precision = curve.points()
    precision = np.interp(-SCORE_STEPS, -scores, precision, left=1)
    recall = np.interp(-SCORE_STEPS, -scores, recall, left=0)
    return np.stack([precision, recall, 2 * precision * recall / (precision + recall + 1e-16)])


def best_f1_step(mean_f1: np.ndarray) -> int:
    return int(np.convolve(np.pad(mean_f1, 50, "edge"), np.ones(101) / 101, "valid").argmax())
