"""A protocol applied to truths and detections."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from aerodet.datasets.records import Record
from aerodet.evaluation.curves import Curve, against_score, best_f1_step
from aerodet.evaluation.matching import Pairs, firsts, greedy, overlapping
from aerodet.evaluation.protocols import Protocol, get_protocol
from aerodet.evaluation.regions import outside_regions
from aerodet.evaluation.tables import Detections, Found, Truths, rank_within, stable_order


@dataclass
class Scores:
    """`overall` has the official evaluator's keys. A size bin without truths is NaN."""

    protocol: str
    overall: dict[str, float] = field(default_factory=dict)
    per_class: dict[str, dict[str, float]] = field(default_factory=dict)  # column, then class name
    objects: dict[str, int] = field(default_factory=dict)

    def official(self) -> dict[str, Any]:
        """Return what the protocol's own evaluator reports."""
        with_classes = get_protocol(self.protocol).report_f1
        return {**self.overall, **({"AP50_per_class": self.per_class["AP50"]} if with_classes else {})}

    def flat(self) -> dict[str, float]:
        """Return all figures in one dict, under keys such as `protocol/AP50` and `protocol/AP50/class`."""
        by_class = {
            f"{key}/{n}": value for key in ("AP", "AP50") for n, value in self.per_class.get(key, {}).items()
        }
        return {f"{self.protocol}/{key}": value for key, value in (self.overall | by_class).items()}


class Evaluation:
    """Detections are held class by class and best first, the order of both matching and the curves.

    The label `classes`, one past the last, marks a detection that uses up its image's allowance but is not scored.
    """

    def __init__(
        self, protocol: Protocol, records: Sequence[Record], detections: Sequence[Detections], classes: int
    ) -> None:
        self.protocol, self.classes = protocol, classes
        truths, found = Truths.of(records), Found.of(detections)
        keep = np.isin(truths.kinds, (*protocol.regular_kinds, *protocol.ignored_kinds))
        if protocol.one_class:
            truths.labels[:] = found.labels[:] = 0
        if protocol.drop_in_regions:
            keep &= outside_regions(truths, records)
            found = found.take(outside_regions(found, records))
        self.truths = truths.take(keep)

        order = np.argsort(-found.scores, kind="stable")
        if protocol.limit_per == "file":
            ranks = rank_within(found.images)[order]
        else:
            ranks = rank_within(
                (found.groups(classes + 1) if protocol.limit_per == "class" else found.images)[order]
            )
        order, ranks = order[ranks < protocol.limit], ranks[ranks < protocol.limit]
        by_class = stable_order(found.labels[order])
        self.found, self.ranks = found.take(order[by_class]), ranks[by_class]
        self.bounds = np.searchsorted(self.found.labels, np.arange(classes + 1))
        self.flagged = np.isin(self.truths.kinds, protocol.ignored_kinds)
        self._find_pairs()

    def _find_pairs(self) -> None:
        protocol, truths = self.protocol, self.truths
        pairs = overlapping(
            self.found, self.found.groups(self.classes + 1), truths, truths.groups(self.classes + 1)
        )
        reusable = np.isin(truths.kinds, protocol.reusable_kinds)[pairs.truth]
        pairs = pairs._replace(iou=np.where(reusable, pairs.iod, pairs.iou))
        if protocol.excuse_inside_any_ignored:  # in the evaluator's own arithmetic
            ratio = truths.areas[pairs.truth] / self.found.areas[pairs.found]
            self.inside = pairs._replace(iod=pairs.iou / (1 + pairs.iou) * (1 + ratio))
        pairs = pairs.take(pairs.iou >= min(protocol.thresholds))
        tie = -pairs.truth if protocol.ties == "last" else pairs.truth
        pairs = pairs.take(np.lexsort((tie, -pairs.iou, pairs.found)))
        self.pairs = pairs.take(firsts(pairs.found)) if protocol.nominate_only else pairs

    def regular(self, areas: tuple[float, float]) -> np.ndarray:
        return ~self.flagged & (self.truths.areas >= areas[0]) & (self.truths.areas <= areas[1])

    def counted_truths(self, areas: tuple[float, float]) -> np.ndarray:
        """Return which truths recall is a share of."""
        return self.regular(areas) | (self.flagged & self.protocol.ignored_count_as_truths)

    def truth_counts(self, areas: tuple[float, float]) -> np.ndarray:
        return np.bincount(self.truths.labels[self.counted_truths(areas)], minlength=self.classes)

    def matches(self, areas: tuple[float, float], limit: int, thresholds: Sequence[float]) -> list[Pairs]:
        """Return the matched pairs at each threshold, ignored truths included."""
        pairs = self.pairs.take(self.ranks[self.pairs.found] < limit)
        pairs = pairs.take(np.argsort(2 * pairs.found + ~self.regular(areas)[pairs.truth], kind="stable"))
        # A reusable truth is a different one to each detection.
        reusable = np.isin(self.truths.kinds, self.protocol.reusable_kinds)[pairs.truth]
        identity = np.where(reusable, len(self.truths) + reusable.cumsum(), pairs.truth)
        close = [np.flatnonzero(pairs.iou >= threshold) for threshold in thresholds]
        return [pairs.take(rows[greedy(pairs.found[rows], identity[rows])]) for rows in close]

    def curves(self, areas: tuple[float, float]) -> list[tuple[dict[int, Curve], np.ndarray]]:
        """Return, for each threshold, the curve of each class that has truths and which detections count."""
        protocol, regular, totals = self.protocol, self.regular(areas), self.truth_counts(areas)
        in_bin = (self.found.areas >= areas[0]) & (self.found.areas <= areas[1])
        result = []
        for threshold, matched in zip(
            protocol.thresholds, self.matches(areas, protocol.limit, protocol.thresholds)
        ):
            counted = in_bin.copy()
            if protocol.excuse_inside_any_ignored:
                counted[self.inside.found[(self.inside.iod >= threshold) & ~regular[self.inside.truth]]] = False
            counted[matched.found] = true = regular[matched.truth]
            hits = np.sort(matched.found[true])
            before = np.zeros(len(counted) + 1, np.int32)
            np.cumsum(counted, out=before[1:])
            places, starts, cuts = before[hits + 1], before[self.bounds], np.searchsorted(hits, self.bounds)
            curves = {}
            for c in np.flatnonzero(totals).tolist():
                curves[c] = Curve(
                    places[cuts[c] : cuts[c + 1]] - starts[c], starts[c + 1] - starts[c], int(totals[c])
                )
            result.append((curves, counted))
        return result

    def mean_recall(self, limit: int) -> np.ndarray:
        """Return the recall of each class that has truths with `limit` detections, averaged over thresholds."""
        whole, thresholds = self.protocol.whole, self.protocol.thresholds
        truth = np.concatenate([matched.truth for matched in self.matches(whole, limit, thresholds)])
        hits = np.bincount(self.truths.labels[truth[self.regular(whole)[truth]]], minlength=self.classes)
        totals = self.truth_counts(whole)
        return hits[totals > 0] / totals[totals > 0] / len(thresholds)

    def counted_scores(self, counted: np.ndarray) -> list[np.ndarray]:
        """Return for each class the scores of its detections that the mask `counted` picks, best first."""
        scores, masks = (np.split(column, self.bounds[1:]) for column in (self.found.scores, counted))
        return [each[mask] for each, mask in zip(scores, masks)]

    def against_score(self, curves: dict[int, Curve], counted: np.ndarray) -> np.ndarray:
        """Return precision, recall and F1 against the score threshold, as (curves, 3, 1000)."""
        scores = self.counted_scores(counted)
        by_class = [against_score(curve, scores[label]) for label, curve in curves.items()]
        return np.array(by_class).reshape(-1, 3, 1000)

    def class_weights(self) -> np.ndarray:
        if not self.protocol.weight_by_images:
            return np.ones(self.classes)
        return np.bincount(np.unique(self.truths.groups(self.classes)) % self.classes, minlength=self.classes)


def _mean(values: Any, weights: np.ndarray) -> float:
    return float(np.average(values, weights=weights)) if len(weights) else float("nan")


def score(
    protocol_name: str, records: Sequence[Record], detections: Sequence[Detections], classes: Sequence[str]
) -> Scores:
    """Score detections as a protocol's own evaluator does.

    Args:
        protocol_name: Such as "visdrone" or "coco".
        records: The images, with their truths.
        detections: One entry for each record, with labels that index `classes`.
        classes: The class names.

    Returns:
        The protocol's figures, for all classes together and for each.
    """
    protocol = get_protocol(protocol_name)
    classes = protocol.classes(classes)
    evaluation = Evaluation(protocol, records, detections, len(classes))
    scores, class_weights = Scores(protocol.name), evaluation.class_weights()
    percents = [round(100 * threshold) for threshold in protocol.thresholds]
    named = percents if protocol.report_each_threshold else [50, 75]
    for size, areas in {"": protocol.whole, **protocol.size_bins}.items():
        curves, counted = zip(*evaluation.curves(areas))
        present = list(curves[0])
        weights = class_weights[present]
        ap = np.array([[protocol.area_under(curve) for curve in row.values()] for row in curves])
        columns = {} if protocol.report_each_threshold else {"AP": ap.mean(0)}
        columns |= {f"AP{percent}": ap[percents.index(percent)] for percent in named}
        recall = np.array([[curve.final_recall for curve in row.values()] for row in curves]).mean(0)
        if size and protocol.report_each_threshold:
            scores.overall |= {f"{key}_{size}": _mean(values, weights) for key, values in columns.items()}
        elif size:
            for key, values in zip(protocol.bin_keys, (ap.mean(0), recall)):
                scores.overall[key.format(size)] = _mean(values, weights)
        else:
            if protocol.report_f1:
                by_score = evaluation.against_score(curves[0], counted[0])
                step = best_f1_step(by_score[:, 2].mean(0)) if present else 0
                columns |= dict(zip(("precision", "recall", "F1"), by_score[:, :, step].T))
            names = [classes[c] for c in present]
            scores.objects = {name: curve.truths for name, curve in zip(names, curves[0].values())}
            scores.per_class = {key: dict(zip(names, values.tolist())) for key, values in columns.items()}
            for limit in protocol.recall_limits:
                columns[f"AR{limit}"] = recall if limit == protocol.limit else evaluation.mean_recall(limit)
            scores.overall |= {key: _mean(values, weights) for key, values in columns.items()}
    return scores
