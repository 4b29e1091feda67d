"""Hits, misses and confusions at one score threshold and IoU 0.5, by class and by size."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from aerodet.datasets.records import Record
from aerodet.evaluation.matching import Pairs, greedy, overlapping
from aerodet.evaluation.protocols import get_protocol
from aerodet.evaluation.report import table
from aerodet.evaluation.scoring import Evaluation
from aerodet.evaluation.tables import Detections

SIZES = {"under 8²": 8**2, "8² to 16²": 16**2, "16² to 32²": 32**2, "32² to 96²": 96**2, "96² and over": np.inf}
SMALL = 32**2
_COLUMNS = ("objects", "detections", "precision", "recall", "F1")


@dataclass
class Breakdown:
    protocol: str
    conf: float
    by_class: dict[str, dict[str, Any]]
    by_size: dict[str, dict[str, Any]]
    small: dict[str, Any]  # CPDD-YOLOv8's Table 3
    classes: list[str]
    confusion: np.ndarray  # rows are truths, columns detections; the last of each is the background

    def as_dict(self) -> dict[str, Any]:
        return {**vars(self), "confusion": self.confusion.tolist()}

    def as_text(self) -> str:
        tables = (
            table([title, *_COLUMNS], [[name, *row.values()] for name, row in rows.items()])
            for title, rows in (("class", self.by_class), ("size", self.by_size))
        )
        heading = f"At score {self.conf:g} and IoU 0.5, with the truths of protocol {self.protocol}"
        small = (
            "Of {objects:,} small objects (under 32²), {detected:,} are detected ({detected_rate:.1%}), "
            "and {correct:,} with the right class ({correct_rate:.1%})."
        )
        return "\n".join([heading, "\n\n".join(tables), small.format(**self.small)])


def _rates(objects: int, hits: int, false_alarms: int) -> dict[str, Any]:
    detections = hits + false_alarms
    shares = hits / max(detections, 1), hits / max(objects, 1), 2 * hits / max(objects + detections, 1)
    return dict(zip(_COLUMNS, (int(objects), int(detections), *map(float, shares))))


def _outcome(evaluation: Evaluation) -> tuple[np.ndarray, Pairs, np.ndarray]:
    """Masks of the truths that count and of the false alarms, and between them the hits."""
    whole = evaluation.protocol.whole
    (matched,) = evaluation.matches(whole, evaluation.protocol.limit, [0.5])
    regular, false = evaluation.regular(whole).copy(), np.ones(len(evaluation.found), bool)
    false[matched.found] = False
    return regular, matched.take(regular[matched.truth]), false


def _blind_hits(evaluation: Evaluation, missed: np.ndarray, false: np.ndarray) -> Pairs:
    """Matches between the missed truths and the false alarms, whatever their classes."""
    truths, found = np.flatnonzero(missed), np.flatnonzero(false)
    found = found[np.argsort(-evaluation.found.scores[found], kind="stable")]
    left, right = evaluation.found.take(found), evaluation.truths.take(truths)
    pairs = overlapping(left, left.images, right, right.images)
    pairs = pairs.take(pairs.iou >= 0.5)
    pairs = pairs.take(np.lexsort((-pairs.iou, pairs.found)))
    pairs = pairs.take(greedy(pairs.found, pairs.truth))
    return pairs._replace(found=found[pairs.found], truth=truths[pairs.truth])


def _at_score(
    protocol_name: str,
    records: Sequence[Record],
    detections: Sequence[Detections],
    classes: Sequence[str],
    conf: float,
) -> Evaluation:
    protocol = replace(get_protocol(protocol_name), thresholds=(0.5,))
    confident = [Detections(*(column[each.scores >= conf] for column in each)) for each in detections]
    return Evaluation(protocol, records, confident, len(protocol.classes(classes)))


def judge(
    protocol_name: str, record: Record, detections: Detections, classes: Sequence[str], conf: float
) -> list[np.ndarray]:
    """Return one image's hits, misses and false alarms as `break_down` counts them, each (N, 4) as x, y, w, h."""
    evaluation = _at_score(protocol_name, [record], [detections], classes, conf)
    missed, hits, false = _outcome(evaluation)
    missed[hits.truth] = False
    return [evaluation.found.boxes[hits.found], evaluation.truths.boxes[missed], evaluation.found.boxes[false]]


def break_down(
    protocol_name: str,
    records: Sequence[Record],
    detections: Sequence[Detections],
    classes: Sequence[str],
    conf: float,
) -> Breakdown:
    """Return the hits, misses and false alarms at IoU 0.5 and the score `conf`, by class and by size.

    A hit has the size of its truth, and a false alarm its own. The other arguments are those of `score`.
    """
    evaluation = _at_score(protocol_name, records, detections, classes, conf)
    protocol, classes = evaluation.protocol, evaluation.protocol.classes(classes)
    truths, found, background = evaluation.truths, evaluation.found, len(classes)
    regular, hits, false = _outcome(evaluation)
    false &= found.labels < background
    missed = regular.copy()
    missed[hits.truth] = False

    def tally(names: Sequence[str], truth_keys: np.ndarray, found_keys: np.ndarray) -> dict[str, dict[str, Any]]:
        keys = truth_keys[regular], truth_keys[hits.truth], found_keys[false]
        counts = np.stack([np.bincount(each, minlength=len(names)) for each in keys], axis=1)
        return {
            "all": _rates(*counts.sum(0)),
            **{name: _rates(*row) for name, row in zip(names, counts) if row.any()},
        }

    sizes = (np.searchsorted(list(SIZES.values()), each.areas, "right") for each in (truths, found))
    by_class, by_size = tally(classes, truths.labels, found.labels), tally(list(SIZES), *sizes)

    confused = _blind_hits(evaluation, missed, false)
    missed[confused.truth] = false[confused.found] = False
    confusion = np.zeros((background + 1, background + 1), int)
    for pairs in (hits, confused):
        np.add.at(confusion, (truths.labels[pairs.truth], found.labels[pairs.found]), 1)
    np.add.at(confusion, (truths.labels[missed], background), 1)
    np.add.at(confusion, (background, found.labels[false]), 1)

    small = regular & (truths.areas < SMALL)
    total, detected, correct = int(small.sum()), int((small & ~missed).sum()), int(small[hits.truth].sum())
    rates = dict(detected_rate=detected / max(total, 1), correct_rate=correct / max(total, 1))
    counts = dict(objects=total, detected=detected, correct=correct, **rates)
    return Breakdown(protocol.name, conf, by_class, by_size, counts, list(classes), confusion)
