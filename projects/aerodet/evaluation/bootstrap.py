"""A protocol's AP50 and AP on bootstrap resamples of the test images, from a single matching.

Detections are matched within their image, so a resample changes only how often each one appears on a curve.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse import csr_matrix

from aerodet.datasets.records import Record
from aerodet.evaluation.curves import Curve
from aerodet.evaluation.protocols import Protocol
from aerodet.evaluation.scoring import Evaluation
from aerodet.evaluation.tables import Detections

RESAMPLES = 400  # which give a standard error to within 4%
_RESAMPLES_AT_ONCE = 50


def draw_resamples(images: int, count: int = RESAMPLES) -> np.ndarray:
    """Return how often each image is drawn in each resample, as (count, images).

    The draw is always the same, so models that are scored at different times are still paired.
    """
    random = np.random.RandomState(0)  # NumPy promises never to change this generator's numbers
    return np.stack([np.bincount(random.randint(images, size=images), minlength=images) for _ in range(count)])


def _totals(labels: np.ndarray, images: np.ndarray, classes: int, repeats: np.ndarray) -> np.ndarray:
    """How many of these boxes each class has in each resample, as (classes, resamples)."""
    return csr_matrix((np.ones(len(labels), int), (labels, images)), (classes, repeats.shape[1])) @ repeats.T


def _resampled_curves(
    curve: Curve, images: np.ndarray, scores: np.ndarray, repeats: np.ndarray, truths: np.ndarray
) -> Iterator[Curve]:
    """Yield `curve` as it is in each resample. `images` and `scores` are those of its counted detections.

    One image's detections with equal scores form a block, which is repeated whole: a b a b, not a a b b.
    """
    is_first = np.ones(curve.counted, bool)
    is_first[1:] = (images[1:] != images[:-1]) | (scores[1:] != scores[:-1])
    edges = np.append(np.flatnonzero(is_first), curve.counted)
    hits = curve.places - 1
    block = np.searchsorted(edges, hits, "right") - 1
    block_starts, block_sizes, hit_images = edges[block], edges[block + 1] - edges[block], images[hits]
    # Row k counts, by image, the detections from the block of hit k - 1 up to that of hit k.
    gaps = np.searchsorted(block_starts, np.arange(curve.counted), "right")
    between = csr_matrix((np.ones(curve.counted, np.int32), (gaps, images)), (len(hits) + 1, repeats.shape[1]))
    place_in_block, hit_numbers = curve.places - block_starts, np.arange(len(hits))
    for start in range(0, len(repeats), _RESAMPLES_AT_ONCE):
        part = slice(start, start + _RESAMPLES_AT_ONCE)
        ahead = np.ascontiguousarray((between @ repeats[part].T.astype(np.int32)).T).cumsum(1)
        copies = repeats[part].take(hit_images, axis=1)
        # The hits of a resample are numbered through, so the number of a hit's first copy is taken off here.
        origins = ahead[:, :-1] + place_in_block - (copies.cumsum(1) - copies) * block_sizes
        for origin, times, counted, total in zip(origins, copies, ahead[:, -1].tolist(), truths[part].tolist()):
            hit = hit_numbers.repeat(times)
            places = origin[hit] + np.arange(len(hit)) * block_sizes[hit]
            places.sort(kind="stable")
            yield Curve(places, counted, total)


def resampled_scores(
    protocol: Protocol,
    records: Sequence[Record],
    detections: Sequence[Detections],
    classes: Sequence[str],
    repeats: np.ndarray | None = None,
) -> dict[str, np.ndarray]:
    """Return "AP50" and, if the protocol has it, "AP", each with the value that `score` gives each resample.

    A resample without any objects has NaN.

    Args:
        records, detections, classes: As for `score`.
        repeats: How often each image is in each resample; by default `draw_resamples(len(records))`.
    """
    repeats = draw_resamples(len(records)) if repeats is None else repeats
    count = len(protocol.classes(classes))
    evaluation = Evaluation(protocol, records, detections, count)
    found, truths = evaluation.found, evaluation.truths.take(evaluation.counted_truths(protocol.whole))
    totals = _totals(truths.labels, truths.images, count, repeats)
    weights = (totals > 0).astype(float)
    if protocol.weight_by_images:
        images, labels = np.divmod(np.unique(evaluation.truths.groups(count)), count)
        weights *= _totals(labels, images, count, repeats)

    sums = np.zeros((len(protocol.thresholds), len(repeats)))
    for row, (curves, counted) in zip(sums, evaluation.curves(protocol.whole)):
        for label, curve in curves.items():
            start, stop = evaluation.bounds[label : label + 2]
            own = start + np.flatnonzero(counted[start:stop])
            resampled = _resampled_curves(curve, found.images[own], found.scores[own], repeats, totals[label])
            row += weights[label] * [protocol.area_under(each) if each.truths else 0 for each in resampled]
    with np.errstate(invalid="ignore"):
        by_threshold = sums / weights.sum(0)
    scores = {"AP50": by_threshold[protocol.thresholds.index(0.5)]}
    return scores if protocol.report_each_threshold else scores | {"AP": by_threshold.mean(0)}
