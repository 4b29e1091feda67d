"""Each row's difference from the baseline row."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aerodet.analysis.sweep.columns import Results, values_of
from aerodet.analysis.sweep.plan import Study
from aerodet.evaluation.difference import Difference, Runs, difference

COMPARED = ("AP50", "AP")


class Comparison(NamedTuple):
    """A row's differences by the name of the score, and why they have no intervals, if so."""

    differences: dict[str, Difference]
    obstacle: str = ""


def _obstacle(runs: Sequence[dict]) -> str:
    if not all("resampled" in run for run in runs):
        return "a run was stored by aerodet 0.2.0 without scores by image, and could not be scored again"
    if len({(run["protocol"], *run["resampled"]["images"]) for run in runs}) > 1:
        return "the runs were not all scored on the same images by the same protocol"
    return ""


def _runs(runs: Sequence[dict], key: str) -> Runs:
    return Runs(np.array(values_of(runs, "figures", key)), np.array(values_of(runs, "resampled", key), float))


def _compare(baseline: Sequence[dict], other: Sequence[dict]) -> Comparison:
    both = [*baseline, *other]
    obstacle, differences = _obstacle(both), {}
    for key in (key for key in COMPARED if all(key in run["figures"] for run in both)):
        first, second = _runs(baseline, key), _runs(other, key)
        means = Difference(float(first.scores.mean()), float(second.scores.mean()))
        differences[key] = means if obstacle else difference(first, second, both[0]["images"])
    return Comparison(differences, obstacle)


def compare_rows(study: Study, results: Results) -> dict[str, Comparison]:
    """Return the comparison with the baseline of each other row that has results, by the row's name."""
    baseline = results[study.baseline.name]
    others = [row.name for row in study.rows if row is not study.baseline and results[row.name]]
    return {name: _compare(baseline, results[name]) for name in others} if baseline else {}
