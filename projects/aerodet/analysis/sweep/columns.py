"""What a study's table holds."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from aerodet.evaluation.bootstrap import resampled_scores
from aerodet.evaluation.outcome import Outcome
from aerodet.evaluation.protocols import get_protocol

Results = dict[str, list[dict]]  # by row, one for each seed


class Column(NamedTuple):
    heading: str
    unit: float  # figures are stored plainly, and shown in this unit
    digits: int


COLUMNS = {
    "precision": Column("Precision", 0.01, 2),
    "recall": Column("Recall", 0.01, 2),
    "F1": Column("F1", 0.01, 2),
    "AP50": Column("AP50", 0.01, 2),
    "AP": Column("AP", 0.01, 2),
    "small_detected": Column("Small detected", 0.01, 2),
    "small_correct": Column("Small correct", 0.01, 2),
    "parameters": Column("Parameters (M)", 1e6, 2),
    "gflops": Column("GFLOPs", 1, 1),
    "fps": Column("FPS", 1, 1),
}


def figures_of(outcome: Outcome) -> dict:
    """Return the accuracy part of a run's result.

    A protocol's own precision and recall win over the breakdown's.
    """
    scores, breakdown = outcome.scores[0], outcome.breakdown
    figures = breakdown.by_class["all"] | scores.overall
    if breakdown.small["objects"]:
        figures |= {f"small_{key}": breakdown.small[f"{key}_rate"] for key in ("detected", "correct")}
    return dict(
        protocol=scores.protocol,
        conf=outcome.conf,
        images=len(outcome.inputs[0]),
        figures={key: figures[key] for key in COLUMNS if key in figures and figures[key] == figures[key]},
        class_AP50=scores.per_class.get("AP50", {}),
        small=breakdown.small,
        resampled=_resampled(outcome),
    )


def _resampled(outcome: Outcome) -> dict[str, list]:
    """The scores on each bootstrap resample, and the images, which must be the same for two runs to pair."""
    scores = resampled_scores(get_protocol(outcome.scores[0].protocol), *outcome.inputs)
    listed = {key: [None if math.isnan(each) else each for each in row.tolist()] for key, row in scores.items()}
    return dict(images=[record.name for record in outcome.inputs[0]], **listed)


def values_of(runs: Iterable[dict], part: str, key: str) -> list[Any]:
    """Return `run[part][key]` of each run that has it."""
    return [run[part][key] for run in runs if key in run.get(part, ())]


def class_names(results: Results) -> list[str]:
    """Return the classes that any run has a score for."""
    return list(dict.fromkeys(name for runs in results.values() for run in runs for name in run["class_AP50"]))
