"""The difference between two models' scores, with a 95% interval that covers test images and seeds.

docs/scoring.md explains the method, and benchmarks/false_alarms.py measures how often it is wrong.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from aerodet.datasets.records import Record
from aerodet.evaluation.bootstrap import resampled_scores
from aerodet.evaluation.protocols import get_protocol
from aerodet.evaluation.scoring import score
from aerodet.evaluation.tables import Detections


class Runs(NamedTuple):
    """One score of a model's runs: `scores` is (runs,), and `resampled` is (runs, resamples)."""

    scores: np.ndarray
    resampled: np.ndarray


@dataclass(frozen=True)
class Difference:
    """A model's mean score minus its baseline's.

    Args:
        baseline, other: The two means.
        low, high: The 95% interval of the difference; None where there can be none.
        covers_seeds: False if each model has one run, so that the interval holds only for those two runs.
    """

    baseline: float
    other: float
    low: float | None = None
    high: float | None = None
    covers_seeds: bool = False

    @property
    def value(self) -> float:
        return self.other - self.baseline

    @property
    def includes_zero(self) -> bool | None:
        return None if self.low is None or self.high is None else self.low <= 0 <= self.high

    @property
    def verdict(self) -> str:
        """What the interval says, in words."""
        if self.includes_zero is None:
            return "no interval"
        if self.includes_zero:
            return "includes zero"
        return "higher" if self.value > 0 else "lower"

    def interval(self, unit: float, digits: int) -> str:
        """Return the interval as text, in multiples of `unit`; empty if there is none."""
        if self.low is None or self.high is None:
            return ""
        return f"[{self.low / unit:+.{digits}f}, {self.high / unit:+.{digits}f}]"

    def as_dict(self) -> dict[str, float | bool | None]:
        """Return its fields, with `difference` and `includes_zero`, for JSON."""
        return dict(vars(self), difference=self.value, includes_zero=self.includes_zero)


def difference(baseline: Runs, other: Runs, images: int) -> Difference:
    """Return how `other` differs from `baseline`. Both were scored on the same resamples of `images` images."""
    means = float(baseline.scores.mean()), float(other.scores.mean())
    usable = np.isfinite(np.concatenate([baseline.resampled, other.resampled])).all(0)
    if images < 2 or usable.sum() < 2:
        return Difference(*means)
    resampled = baseline.resampled[:, usable], other.resampled[:, usable]
    image_variance = (resampled[1].mean(0) - resampled[0].mean(0)).var(ddof=1) * images / (images - 1)

    seed_margin = 0.0
    seed_freedom = len(baseline.scores) + len(other.scores) - 2
    if seed_freedom:
        # Student's t for two samples: the variance between runs is pooled over both models.
        to_variance = (1 / len(baseline.scores) + 1 / len(other.scores)) / seed_freedom
        squares = sum(((runs.scores - runs.scores.mean()) ** 2).sum() for runs in (baseline, other))
        seed_margin = stdtrit(seed_freedom, 0.975) * np.sqrt(squares * to_variance)
        # Each run has its own luck with each image. Both variances hold that, and it must count only once.
        luck = sum((each - each.mean(0)).var(1, ddof=1).sum() for each in resampled) * images / (images - 1)
        image_variance = max(image_variance - luck * to_variance, 0)
    image_margin = stdtrit(min(images, int(usable.sum())) - 1, 0.975) * np.sqrt(image_variance)
    value, margin = means[1] - means[0], float(np.hypot(seed_margin, image_margin))
    return Difference(*means, value - margin, value + margin, covers_seeds=seed_freedom > 0)


def compare_detections(
    protocol: str,
    records: Sequence[Record],
    baseline: Sequence[Sequence[Detections]],
    other: Sequence[Sequence[Detections]],
    classes: Sequence[str],
) -> dict[str, Difference]:
    """Return how two models differ in "AP50" and, if the protocol has it, in "AP".

    Args:
        protocol, records, classes: As for `score`.
        baseline, other: For each run of that model, its detections in each of `records`.
    """
    sides = []
    for runs in (baseline, other):
        scores = [score(protocol, records, run, classes).overall for run in runs]
        resampled = [resampled_scores(get_protocol(protocol), records, run, classes) for run in runs]
        sides.append(
            {
                key: Runs(np.array([each[key] for each in scores]), np.stack([each[key] for each in resampled]))
                for key in resampled[0]
            }
        )
    return {key: difference(sides[0][key], sides[1][key], len(records)) for key in sides[0]}
